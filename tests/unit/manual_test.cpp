// Checks that the documentation's code samples and links are current.
#include <gtest/gtest.h>

#include <regex>
#include <set>
#include <sstream>

#include "harness/compile.hpp"

namespace gridfit::test {
namespace {

const fs::path kSourceRoot = GRIDFIT_SOURCE;

std::vector<fs::path> list_pages() {
  std::vector<fs::path> paths(fs::directory_iterator(kSourceRoot / "docs"), {});
  paths.push_back(kSourceRoot / "README.md");
  return paths;
}

std::vector<std::string> find_matches(const fs::path& page, const char* pattern) {
  const std::string text = read_file(page);
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), {}};
}

std::string remove_whitespace(std::string text) {
  std::erase_if(text, [](char c) { return c == ' ' || c == '\n'; });
  return text;
}

TEST(Manual, SamplesAreExcerptsOfProgramsThatAreBuilt) {
  std::string built_code = read_file(kSourceRoot / "tests/consumer/main.cu");
  for (const fs::path& example : fs::directory_iterator(kSourceRoot / "examples"))
    built_code += read_file(example);
  built_code = remove_whitespace(built_code);
  int samples = 0;
  for (const fs::path& page : list_pages()) {
    for (const std::string& sample : find_matches(page, "```cpp\n([^`]*)```")) {
      EXPECT_TRUE(contains(built_code, remove_whitespace(sample))) << page << ": " << sample;
      ++samples;
    }
  }
  EXPECT_GE(samples, 5);
}

/// GitHub's anchors for the headings of `page`: lower case, without punctuation, and with '-' for a space.
std::set<std::string> list_anchors(const fs::path& page) {
  std::set<std::string> anchors;
  std::istringstream text(read_file(page));
  bool is_in_code_block = false;
  for (std::string line; std::getline(text, line);) {
    if (line.starts_with("```")) is_in_code_block = !is_in_code_block;
    if (is_in_code_block || !line.starts_with('#')) continue;
    std::string anchor;
    for (const unsigned char c : line.substr(line.find(' ') + 1)) {
      if (c == ' ') anchor += '-';
      if (std::isalnum(c) != 0 || c == '-' || c == '_') anchor += static_cast<char>(std::tolower(c));
    }
    anchors.insert(anchor);
  }
  return anchors;
}

TEST(Manual, LinksResolveToFilesAndHeadings) {
  int link_count = 0, anchor_count = 0;
  for (const fs::path& page : list_pages()) {
    for (const std::string& link : find_matches(page, R"(\]\(([\w./#-]+)\))")) {
      const size_t separator = link.find('#');
      const fs::path target = separator == 0 ? page : page.parent_path() / link.substr(0, separator);
      ++link_count;
      ASSERT_TRUE(fs::exists(target)) << page << ": " << link;
      if (separator == std::string::npos) continue;
      ++anchor_count;
      EXPECT_TRUE(list_anchors(target).contains(link.substr(separator + 1))) << page << ": " << link;
    }
  }
  EXPECT_GE(link_count, 20);
  EXPECT_GE(anchor_count, 5);
}

}  // namespace
}  // namespace gridfit::test

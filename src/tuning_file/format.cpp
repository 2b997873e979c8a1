#include "tuning_file/format.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "support/error.hpp"
#include "support/hash.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace gridfit::tuning_file {
namespace {

constexpr size_t kLineWidth = 110;

double round_microseconds(double microseconds) { return std::round(microseconds * 1000) / 1000; }

Json write_argument_field(const ArgumentField& field) {
  return {{"parameter", field.parameter}, {"offset", field.offset}, {"bytes", field.bytes}};
}

Json write(const ArgumentPolynomial& polynomial) {
  Json json{{"constant", polynomial.constant}, {"terms", Json::array()}};
  for (const ArgumentPolynomial::Term& term : polynomial.terms) {
    Json factors = Json::array();
    for (const ArgumentField& factor : term.factors) factors.push_back(write_argument_field(factor));
    json["terms"].push_back({{"coefficient", term.coefficient}, {"factors", factors}});
  }
  return json;
}

// Fields that version 1 lacks are omitted at their defaults, so that its entries keep their "check".

Json write(const Preconditions& preconditions) {
  Json json{{"block", preconditions.block},       {"min_grid", preconditions.min_grid},
            {"max_grid", preconditions.max_grid}, {"shared_bytes", preconditions.shared_bytes},
            {"scalars", Json::array()},           {"buffers", Json::array()},
            {"distinct", preconditions.distinct}, {"padded", preconditions.padded}};
  for (const ScalarRule& rule : preconditions.scalars) {
    json["scalars"]
        .emplace_back(write_argument_field(rule.field))
        .update({{"min", rule.min}, {"max", rule.max}, {"multiple_of", rule.multiple_of}});
  }
  for (const BufferRule& rule : preconditions.buffers) {
    json["buffers"]
        .emplace_back(write_argument_field(rule.field))
        .update({{"alignment", rule.alignment}, {"written", rule.written}});
    if (rule.anchor != ArgumentPolynomial{}) json["buffers"].back()["anchor"] = write(rule.anchor);
    if (rule.anchor_margin != 0) json["buffers"].back()["margin"] = rule.anchor_margin;
  }
  return json;
}

Json write(const Variant& variant) {
  const LaunchGeometry& geometry = variant.geometry;
  Json json{{"tuned_us", round_microseconds(variant.microseconds)},
            {"block", geometry.block},
            {"lanes", geometry.mapping.coarsening_factors},
            {"run", geometry.mapping.contiguous_thread_count},
            {"order", geometry.mapping.order},
            {"stride_blocks", geometry.stride_blocks},
            {"machine_code", variant.machine_code},
            {"variables", variant.variables},
            {"when", write(variant.preconditions)}};
  if (geometry.mapping.is_delinearized()) json["fold"] = geometry.mapping.delinearization;
  if (geometry.shared_bytes != 0) json["shared_bytes"] = geometry.shared_bytes;
  return json;
}

/// An edited assumption would let a variant run where it is wrong, so an entry carries a hash of itself.
Json write(const TuningEntry& entry) {
  Json json{{"name", entry.name},
            {"symbol", entry.key.symbol},
            {"code", entry.key.code},
            {"gpu", entry.gpu},
            {"architecture", entry.key.architecture},
            {"sms", entry.key.sms},
            {"parameters", entry.parameters},
            {"grid", entry.shape.grid},
            {"block", entry.shape.block},
            {"scalars", entry.scalars},
            {"original_us", round_microseconds(entry.microseconds)},
            {"reorders_sums", entry.reorders_sums},
            {"variants", Json::array()},
            {"faulted", entry.faulted}};
  for (const Variant& variant : entry.variants) json["variants"].push_back(write(variant));
  if (entry.declared)
    json["declared"] = {{"block", entry.declared->block}, {"stride_blocks", entry.declared->stride_blocks}};
  if (entry.compiler_revision != 0) json["compiler_revision"] = entry.compiler_revision;
  if (!entry.jit_driver.empty()) json["jit_driver"] = entry.jit_driver;
  if (!entry.kernel_hash.empty())
    json["kernel_code"] = {{"hash", entry.kernel_hash}, {"variables", entry.hashed_variables}};
  if (entry.is_complete) json["complete"] = true;
  json["check"] = hash_content(json.dump());
  return json;
}

void require(bool condition, std::string_view what) {
  if (!condition) fail("{} is out of range", what);
}

ArgumentField read_argument_field(const Json& json) {
  const ArgumentField field{json.at("parameter"), json.at("offset"), json.at("bytes")};
  require(std::has_single_bit(field.bytes) && field.bytes <= 8, "\"bytes\"");
  return field;
}

ArgumentPolynomial read_polynomial(const Json& json) {
  ArgumentPolynomial polynomial{json.at("constant")};
  for (const Json& term : json.at("terms")) {
    polynomial.terms.push_back({term.at("coefficient"), {}});
    for (const Json& factor : term.at("factors"))
      polynomial.terms.back().factors.push_back(read_argument_field(factor));
  }
  return polynomial;
}

void require_parameters(const Preconditions& preconditions, size_t parameter_count) {
  const auto require_field = [&](const ArgumentField& field) {
    require(field.parameter < parameter_count, "\"parameter\"");
  };
  for (const ScalarRule& rule : preconditions.scalars) require_field(rule.field);
  for (const BufferRule& rule : preconditions.buffers) {
    require_field(rule.field);
    for (const ArgumentPolynomial::Term& term : rule.anchor.terms)
      std::ranges::for_each(term.factors, require_field);
  }
}

Preconditions read_preconditions(const Json& json) {
  Preconditions preconditions{
      json.at("block"),    json.at("min_grid"), json.at("max_grid"), json.at("shared_bytes"), {}, {},
      json.at("distinct"), json.at("padded")};
  for (const Json& rule : json.at("scalars")) {
    preconditions.scalars.push_back(
        {read_argument_field(rule), rule.at("min"), rule.at("max"), rule.at("multiple_of")});
  }
  for (const Json& rule : json.at("buffers")) {
    preconditions.buffers.push_back(
        {read_argument_field(rule), rule.at("alignment"), rule.at("written"),
         rule.contains("anchor") ? read_polynomial(rule["anchor"]) : ArgumentPolynomial{},
         rule.value("margin", uint64_t{0})});
  }
  return preconditions;
}

Variant read_variant(const Json& json) {
  const ThreadMapping mapping{json.at("lanes"), json.at("run"), json.at("order"),
                              json.value("fold", Delinearization{})};
  Variant variant{
      read_preconditions(json.at("when")),
      {json.at("block"), mapping, json.at("stride_blocks"), json.value("shared_bytes", uint64_t{0})},
      json.at("machine_code"),
      json.at("variables"),
      json.at("tuned_us")};
  require(is_legal({kUnitExtent, variant.geometry.block}), "\"block\"");
  require(is_legal({kUnitExtent, mapping.coarsening_factors}) && mapping.contiguous_thread_count >= 1 &&
              mapping.contiguous_thread_count <= mapping.coarsening_factors[0],
          "\"lanes\"");
  require(std::ranges::is_permutation(mapping.order, ThreadMapping{}.order), "\"order\"");
  require(variant.machine_code.find_first_not_of("0123456789abcdef") == std::string::npos,
          "\"machine_code\"");
  return variant;
}

TuningEntry read_entry(const Json& json) {
  TuningEntry entry{{json.at("symbol"), json.at("code"), json.at("architecture"), json.at("sms")},
                    json.at("name"),
                    json.at("gpu"),
                    json.at("parameters"),
                    {json.at("grid"), json.at("block")},
                    json.at("scalars"),
                    json.at("original_us"),
                    json.at("reorders_sums"),
                    {},
                    json.at("faulted")};
  for (const Json& variant : json.at("variants")) entry.variants.push_back(read_variant(variant));
  for (const Variant& variant : entry.variants) require_parameters(variant.preconditions, entry.parameters);
  entry.compiler_revision = json.value("compiler_revision", 0U);
  entry.jit_driver = json.value("jit_driver", "");
  entry.is_complete = json.value("complete", false);
  if (json.contains("kernel_code")) {
    entry.kernel_hash = json["kernel_code"].at("hash");
    entry.hashed_variables = json["kernel_code"].at("variables");
  }
  if (json.contains("declared"))
    entry.declared = {json["declared"].at("block"), {}, json["declared"].at("stride_blocks")};
  require(is_legal(entry.shape), "\"grid\" or \"block\"");
  if (write(entry).at("check") != json.at("check"))
    fail("the entry for {} does not match its \"check\"", entry.name);
  return entry;
}

/// Any policy within these limits is safe, so it has no "check".
CallPolicy read_call_policy(const Json& json) {
  auto policy = json.get<CallPolicy>();
  require(policy.max_launch_delay_us <= 1'000'000, "\"max_launch_delay_us\"");
  require(policy.copy_thread_count <= 64, "\"copy_thread_count\"");
  require(policy.max_kept_bytes <= uint64_t{1} << 40, "\"max_kept_bytes\"");
  return policy;
}

/// Indents like `dump(2)`, but keeps what fits on one line there.
void lay_out(const Json& json, size_t indent, std::string& text) {
  const std::string flat = json.dump();
  if (!json.is_structured() || json.empty() || indent + flat.size() <= kLineWidth) {
    text += flat;
    return;
  }
  std::string_view separator = json.is_object() ? "{\n" : "[\n";
  for (const auto& [name, value] : json.items()) {
    text += format_text("{}{:{}}{}", std::exchange(separator, ",\n"), "", indent + 2,
                        json.is_object() ? '"' + name + "\": " : "");
    lay_out(value, indent + 2, text);
  }
  text += format_text("\n{:{}}{}", "", indent, json.is_object() ? '}' : ']');
}

}  // namespace

std::string to_text(const std::vector<TuningEntry>& entries, const std::vector<CallPolicy>& call_policies) {
  Json json{{"format", kFormatName}, {"version", kFormatVersion}, {"kernels", Json::array()}};
  for (const TuningEntry& entry : entries) json["kernels"].push_back(write(entry));
  if (!call_policies.empty()) json["calls"] = call_policies;
  std::string text;
  lay_out(json, 0, text);
  return text + "\n";
}

Contents parse_contents(std::string_view text) {
  if (text.empty()) return {};
  Json version;
  try {
    check_nesting(text);
    const Json json = Json::parse(text);
    if (!json.is_object() || json.value("format", "") != kFormatName)
      fail("it lacks \"format\": \"{}\"", kFormatName);
    version = json.at("version");
    if (version == 1 || version == kFormatVersion) {
      Contents contents;
      for (const Json& entry : json.at("kernels").get_ref<const Json::array_t&>())
        contents.entries.push_back(read_entry(entry));
      for (const Json& policy : json.value("calls", Json::array_t{}))
        contents.call_policies.push_back(read_call_policy(policy));
      return contents;
    }
    require(version.is_number() && version > kFormatVersion, "\"version\"");
  } catch (const std::exception& error) {
    const std::string_view cause = error.what();
    fail("is damaged: {}", cause.starts_with("[json") ? trim(cause.substr(cause.find(']') + 1)) : cause);
  }
  fail("has format version {}, which is newer than this gridfit reads ({})", version.dump(), kFormatVersion);
}

}  // namespace gridfit::tuning_file

#include "runtime/capture/nvjitlink.hpp"

#include <algorithm>

#include "runtime/capture/compiler_library.hpp"
#include "runtime/state/process.hpp"

namespace gridfit::runtime {
namespace {

struct LinkInput {
  nvJitLinkInputType type;
  std::string bytes;
  std::string name;
};

struct Link {
  std::vector<std::string> options;
  std::vector<LinkInput> inputs{};
};

/// The links that have started, and whose cubin has not been read. Thread-safe.
class PendingLinks {
 public:
  void add_link(nvJitLinkHandle handle, Link link) {
    const std::scoped_lock lock(mutex_);
    links_.insert_or_assign(handle, std::move(link));
  }

  void add_input(nvJitLinkHandle handle, const std::function<LinkInput()>& read_input) {
    // If `read_input` throws, the link is dropped.
    if (std::optional<Link> link = remove_link(handle)) {
      link->inputs.push_back(read_input());
      add_link(handle, std::move(*link));
    }
  }

  std::optional<Link> remove_link(nvJitLinkHandle handle) {
    const std::scoped_lock lock(mutex_);
    const auto node = links_.extract(handle);
    return node ? std::optional(std::move(node.mapped())) : std::nullopt;
  }

 private:
  std::mutex mutex_;
  std::map<nvJitLinkHandle, Link> links_;
};

PendingLinks& get_pending_links() {
  static PendingLinks links;
  return links;
}

std::string link_to_ptx(decltype(&nvJitLinkGetLinkedCubin) function, const Link& link) {
  const auto check_status = [](nvJitLinkResult status) {
    if (status != NVJITLINK_SUCCESS) fail("nvJitLink -ptx failed with status {}", static_cast<int>(status));
  };
  std::vector<const char*> options{"-ptx"};
  for (const std::string& option : link.options) options.push_back(option.c_str());
  nvJitLinkHandle handle = nullptr;
  const auto destroy = GRIDFIT_SIBLING(function, nvJitLinkDestroy);
  check_status(GRIDFIT_SIBLING(function, nvJitLinkCreate)(&handle, options.size(), options.data()));
  const std::unique_ptr<nvJitLinkHandle, decltype(destroy)> owner(&handle, destroy);
  for (const auto& [type, bytes, name] : link.inputs)
    check_status(
        GRIDFIT_SIBLING(function, nvJitLinkAddData)(handle, type, bytes.data(), bytes.size(), name.c_str()));
  check_status(GRIDFIT_SIBLING(function, nvJitLinkComplete)(handle));
  size_t size = 0;
  check_status(GRIDFIT_SIBLING(function, nvJitLinkGetLinkedPtxSize)(handle, &size));
  std::string ptx(size, '\0');
  check_status(GRIDFIT_SIBLING(function, nvJitLinkGetLinkedPtx)(handle, ptx.data()));
  return ptx;
}

/// Any other input is compiled as relocatable code, which has no PTX in the linker's output.
bool is_optimized_at_link_time(const LinkInput& input) {
  return input.type != NVJITLINK_INPUT_PTX && input.type != NVJITLINK_INPUT_CUBIN;
}

template <class Action>
nvJitLinkResult on_link_success(nvJitLinkResult status, Action action) {
  if (status == NVJITLINK_SUCCESS) log_exceptions(action);
  return status;
}

}  // namespace

nvJitLinkResult create_link(decltype(&nvJitLinkCreate) next, nvJitLinkHandle* handle, uint32_t option_count,
                            const char** options) {
  return on_link_success(next(handle, option_count, options), [&] {
    Link link{{options, options + option_count}};
    if (std::ranges::contains(link.options, "-lto")) get_pending_links().add_link(*handle, std::move(link));
  });
}

nvJitLinkResult add_link_data(decltype(&nvJitLinkAddData) next, nvJitLinkHandle handle,
                              nvJitLinkInputType type, const void* data, size_t size, const char* name) {
  return on_link_success(next(handle, type, data, size, name), [&] {
    get_pending_links().add_input(handle, [&] {
      return LinkInput{type, {static_cast<const char*>(data), size}, name != nullptr ? name : ""};
    });
  });
}

nvJitLinkResult add_link_file(decltype(&nvJitLinkAddFile) next, nvJitLinkHandle handle,
                              nvJitLinkInputType type, const char* path) {
  return on_link_success(next(handle, type, path), [&] {
    get_pending_links().add_input(handle, [&] { return LinkInput{type, read_file(path), path}; });
  });
}

nvJitLinkResult get_linked_cubin(decltype(&nvJitLinkGetLinkedCubin) next, nvJitLinkHandle handle,
                                 void* cubin) {
  return on_link_success(next(handle, cubin), [&] {
    const std::optional<Link> link = get_pending_links().remove_link(handle);
    if (link && std::ranges::all_of(link->inputs, is_optimized_at_link_time))
      record_ptx(cubin, link_to_ptx(next, *link));
  });
}

nvJitLinkResult destroy_link(decltype(&nvJitLinkDestroy) next, nvJitLinkHandle* handle) {
  if (handle != nullptr) log_exceptions([&] { get_pending_links().remove_link(*handle); });
  return next(handle);
}

}  // namespace gridfit::runtime

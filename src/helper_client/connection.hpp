// The helper process of `tune` and `check` analyzes, compiles and writes files, so that the
// user's program gets no child process and leaves no temporary file. Each request is one
// connection to an abstract Unix socket.
#pragma once

#include <functional>

#include "support/channel.hpp"

namespace gridfit::helper {

/// Returns a listening socket.
int listen_on(const std::string& socket_name);

/// Whether the other end of a connected socket belongs to this user.
bool is_same_user(int socket);

/// Answers a message of the form {"query": ...} that the helper sends while it works on a request.
using QueryHandler = std::function<Json(const Json& query)>;

Json send_request(const std::string& socket_name, const Json& request, const QueryHandler& handle_query = {});

}  // namespace gridfit::helper

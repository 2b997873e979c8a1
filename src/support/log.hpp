// gridfit's own messages. They go straight to the descriptor, so the program's stderr
// stream is left as it is.
#pragma once

#include <string_view>

namespace gridfit {

/// Writes "gridfit: MESSAGE" as one line.
void log_message(std::string_view message);

/// On a terminal, shows a line that the next message replaces. Elsewhere it shows nothing.
void show_progress(std::string_view message);

void end_progress();

/// Details for whoever works on gridfit, shown if GRIDFIT_TRACE is set.
void log_trace(std::string_view message);
bool is_tracing();

void write_error_stream(std::string_view text);

}  // namespace gridfit

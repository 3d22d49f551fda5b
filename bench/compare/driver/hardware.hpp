// Loops that run at a limit of the hardware. They are timed in turn with the libraries, as the
// clock rate and the neighbours' use of the memory vary from second to second.
#pragma once

#include <cstdint>
#include <functional>

namespace bench {

/// Does something `calls` times, and gives the seconds that it took.
using Timer = std::function<double(std::int64_t calls)>;

/// A call takes one clock cycle.
Timer cycle_timer();

/// A call is one floating-point operation at the FMA peak.
Timer flop_timer(bool float64, int threads);

/// A call streams once through arrays of `bytes` each: it reads one or two, and writes one or none.
Timer stream_timer(std::int64_t bytes, int arrays_read, int arrays_written, int threads);

}  // namespace bench

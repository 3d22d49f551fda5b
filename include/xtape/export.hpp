#pragma once

/// Marks what the shared library exports. Everything else in it is hidden.
#define XTAPE_API __attribute__((visibility("default")))

// Old compilers, cling 0.9 among them, warn about [[nodiscard]] on a constructor.
#if __has_cpp_attribute(nodiscard) >= 201907
#define XTAPE_NODISCARD_CONSTRUCTOR [[nodiscard]]
#else
#define XTAPE_NODISCARD_CONSTRUCTOR
#endif

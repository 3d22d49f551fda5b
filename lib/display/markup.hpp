// Users' text inside HTML and SVG.
#pragma once

#include <string>
#include <string_view>

namespace xtape::detail {

/// `text` such that it stays text, in an element or a quoted attribute. What XML forbids, control
/// characters and bytes that are not UTF-8, becomes U+FFFD.
std::string escaped_markup(std::string_view bytes);

}  // namespace xtape::detail

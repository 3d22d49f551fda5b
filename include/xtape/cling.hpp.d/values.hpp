// How cling prints xtape's values, and how xeus-cling shows them. Both find these by name.
#pragma once

#include <sstream>
#include <string>

#include "xtape/display.hpp"
#include "xtape/variable.hpp"

namespace cling {

inline std::string printValue(const xtape::Tensor* x) { return x->summarize(); }

inline std::string printValue(const xtape::Variable* variable) {
  return variable->name() + ": " + variable->summarize();
}

inline std::string printValue(const xtape::Shape* shape) {
  std::ostringstream text;
  text << *shape;
  return text.str();
}

inline std::string printValue(const xtape::display::Document* document) {
  return document->description;
}

}  // namespace cling

#if defined(__CLING__) && __has_include(<xcpp/xmime.hpp>)
#include <nlohmann/json.hpp>

namespace xtape {
namespace display {

inline nlohmann::json mime_bundle_repr(const Document& document) {
  nlohmann::json bundle;
  bundle["text/plain"] = document.description;
  bundle[document.mime_type] =
      document.mime_type == "image/png" ? document.base64() : document.content;
  return bundle;
}

}  // namespace display

inline nlohmann::json mime_bundle_repr(const Tensor& x) {
  if (x.defined() && x.rank() == 2) return mime_bundle_repr(display::table(x));
  nlohmann::json bundle;
  bundle["text/plain"] = x.summarize();
  return bundle;
}

inline nlohmann::json mime_bundle_repr(const Variable& variable) {
  if (variable.rank() == 2) return mime_bundle_repr(display::table(variable, {variable.name()}));
  nlohmann::json bundle;
  bundle["text/plain"] = cling::printValue(&variable);
  return bundle;
}

}  // namespace xtape
#endif

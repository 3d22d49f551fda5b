#include "core/names.hpp"

#include <nlohmann/json.hpp>

namespace xtape::detail {

std::string as_utf8(std::string_view bytes) {
  using Json = nlohmann::json;
  return Json::parse(Json(bytes).dump(-1, ' ', false, Json::error_handler_t::replace));
}

std::string UniqueNames::claim(const std::string& wanted) {
  std::string name = wanted;
  while (!repeats_.emplace(name, 0).second)
    name = wanted + '_' + std::to_string(++repeats_[wanted]);
  return name;
}

}  // namespace xtape::detail

#include <cmath>
#include <utility>

#include "io/fault.hpp"
#include "io/file.hpp"
#include "io/json.hpp"
#include "xtape/nn/pytorch.hpp"

namespace xtape::nn {
namespace {

using detail::fail;

constexpr auto function = "Config";

template <class T>
T value_of(const std::string& path, const detail::JsonValues& values, const std::string& key,
           const char* kind, std::optional<T> fallback, bool is_present) {
  if (!is_present && fallback) return std::move(*fallback);
  if (!is_present) fail<IoError>(function, path, " has no \"", key, '"');
  const auto found = values.find(key);
  const T* value = found != values.end() ? std::get_if<T>(&found->second) : nullptr;
  if (value == nullptr) fail<IoError>(function, path, ": \"", key, "\" must be ", kind);
  return *value;
}

}  // namespace

Config::Config(std::string path)
    : path_(std::move(path)),
      values_(
          detail::naming_file(function, path_, [&] { return detail::read_json_values(path_); })) {}

bool Config::has(const std::string& key) const {
  const auto below = values_.lower_bound(key + '/');
  return values_.count(key) != 0 ||
         (below != values_.end() && detail::starts_with(below->first, key + '/'));
}

std::string Config::text(const std::string& key, std::optional<std::string> fallback) const {
  return value_of(path_, values_, key, "a string", std::move(fallback), has(key));
}

std::int64_t Config::integer(const std::string& key, std::optional<std::int64_t> fallback) const {
  if (fallback && !has(key)) return *fallback;
  const double value = number(key);
  if (value != std::floor(value) || std::abs(value) >= 0x1p53) {
    fail<IoError>(function, path_, ": \"", key, "\" must be a whole number below 2^53, got ",
                  value);
  }
  return static_cast<std::int64_t>(value);
}

double Config::number(const std::string& key, std::optional<double> fallback) const {
  return value_of(path_, values_, key, "a number", fallback, has(key));
}

bool Config::flag(const std::string& key, std::optional<bool> fallback) const {
  return value_of(path_, values_, key, "true or false", fallback, has(key));
}

}  // namespace xtape::nn

#include "io/json.hpp"

#include <nlohmann/json.hpp>

#include "io/fault.hpp"
#include "io/file.hpp"

namespace xtape::detail {
namespace {

using Json = nlohmann::json;

/// Takes the parser's events. A tree would cost many times the header's size, and hide a repeated
/// name.
class HeaderBuilder {
 public:
  SafetensorsHeader header;

  bool start_object(std::size_t /*size*/) {
    if (depth_ == in_header && name_ != metadata_key) header.entries.push_back({name_, {}, {}, {}});
    if (depth_ > in_header) other_value();
    return descend();
  }

  bool start_array(std::size_t /*size*/) {
    if (depth_ == in_entry && is_list_field()) {
      list().emplace();
    } else {
      other_value();
    }
    return descend();
  }

  bool end_object() { return ascend(); }
  bool end_array() { return ascend(); }

  bool key(std::string& key) {
    if (depth_ == in_header) name_ = key;
    if (depth_ == in_entry) field_ = key;
    return true;
  }

  bool string(std::string& value) {
    if (depth_ == in_entry && name_ == metadata_key) {
      header.metadata[field_] = value;
    } else if (depth_ == in_entry && field_ == "dtype") {
      header.entries.back().dtype = value;
    } else {
      other_value();
    }
    return true;
  }

  bool number_unsigned(std::uint64_t value) {
    if (depth_ != in_list || !is_list_field()) return other_value();
    list()->push_back(value);
    return true;
  }

  bool null() { return (depth_ == in_header && name_ == metadata_key) || other_value(); }
  bool boolean(bool /*value*/) { return other_value(); }
  bool number_integer(std::int64_t /*value*/) { return other_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) { return other_value(); }
  bool binary(Json::binary_t& /*value*/) { return other_value(); }

  static bool parse_error(std::size_t position, const std::string& /*token*/,
                          const Json::exception& /*error*/) {
    refuse("the header is not valid JSON at its byte ", position);
  }

 private:
  static constexpr int in_header = 1, in_entry = 2, in_list = 3, deepest = 32;

  bool descend() {
    if (++depth_ > deepest) refuse("the header nests deeper than the limit of ", deepest);
    return true;
  }

  bool ascend() {
    --depth_;
    return true;
  }

  bool is_list_field() const {
    return name_ != metadata_key && (field_ == "shape" || field_ == "data_offsets");
  }

  std::optional<std::vector<std::uint64_t>>& list() {
    return field_ == "shape" ? header.entries.back().shape : header.entries.back().data_offsets;
  }

  /// A value that the format does not call for is allowed only in a field that it does not define.
  bool other_value() const {
    if (depth_ < in_header) refuse("the header is not a JSON object");
    if (depth_ == in_header) refuse("the header's ", excerpt(name_), " is not an object");
    if (name_ == metadata_key) refuse("the metadata ", excerpt(field_), " is not a string");
    if (field_ == "dtype" || is_list_field()) {
      refuse("tensor ", excerpt(name_), ": its ", field_, " is not ",
             field_ == "dtype" ? "a string" : "a list of integers that are 0 or more");
    }
    return true;
  }

  int depth_ = 0;
  std::string name_, field_;
};

/// Takes the parser's events, and keeps each value under its path.
class Flattener {
 public:
  JsonValues values;

  bool start_object(std::size_t /*size*/) { return descend(false); }
  bool start_array(std::size_t /*size*/) { return descend(true); }
  bool end_object() { return ascend(); }
  bool end_array() { return ascend(); }

  bool key(std::string& key) {
    key_ = key;
    return true;
  }

  bool string(std::string& value) { return keep(value); }
  bool boolean(bool value) { return keep(value); }
  bool number_unsigned(std::uint64_t value) { return keep(static_cast<double>(value)); }
  bool number_integer(std::int64_t value) { return keep(static_cast<double>(value)); }
  bool number_float(double value, const std::string& /*text*/) { return keep(value); }
  bool binary(Json::binary_t& /*value*/) { return null(); }
  bool null() {
    next_path();
    return true;
  }

  static bool parse_error(std::size_t position, const std::string& /*token*/,
                          const Json::exception& /*error*/) {
    refuse("it is not valid JSON at its byte ", position);
  }

 private:
  struct Level {
    std::string prefix;
    bool is_list;
    std::size_t count;
  };
  static constexpr std::size_t longest_path = 1024;

  std::string next_path() {
    if (levels_.empty()) refuse("it is not a JSON object");
    Level& level = levels_.back();
    std::string path = level.prefix + (level.is_list ? text(level.count++) : key_);
    if (path.size() > longest_path)
      refuse("the key ", excerpt(path), " is longer than ", longest_path);
    return path;
  }

  bool descend(bool is_list) {
    levels_.push_back({levels_.empty() && !is_list ? "" : next_path() + '/', is_list, 0});
    return true;
  }

  bool ascend() {
    levels_.pop_back();
    return true;
  }

  bool keep(JsonValues::mapped_type value) {
    const auto [entry, is_new] = values.emplace(next_path(), std::move(value));
    if (!is_new) refuse("it has ", excerpt(entry->first), " twice");
    return true;
  }

  std::vector<Level> levels_;
  std::string key_;
};

}  // namespace

JsonValues read_json_values(const std::string& path) {
  constexpr std::uint64_t most_bytes = 100'000'000;
  const std::string bytes = read_whole_file(path, most_bytes), json(utf8_text(bytes));
  if (json.find('\0') != std::string::npos) refuse("it is not valid JSON: it holds a NUL");
  Flattener flattener;
  Json::sax_parse(json, &flattener);
  return std::move(flattener.values);
}

SafetensorsHeader parse_safetensors_header(const std::string& json) {
  // The parser would take a NUL for the end.
  if (json.find('\0') != std::string::npos) refuse("the header is not valid JSON: it holds a NUL");
  HeaderBuilder builder;
  Json::sax_parse(json, &builder);
  return std::move(builder.header);
}

std::optional<std::string> json_string(const std::string& text) {
  try {
    return Json(text).dump();
  } catch (const Json::type_error&) {
    return std::nullopt;
  }
}

}  // namespace xtape::detail

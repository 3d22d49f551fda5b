// safetensors: the length of a JSON header, the header, and the tensors' data end to end.
#include <algorithm>

#include "core/storage.hpp"
#include "io/fault.hpp"
#include "io/file.hpp"
#include "io/json.hpp"
#include "io/stored_array.hpp"
#include "xtape/io.hpp"

namespace xtape::detail {
namespace {

constexpr std::uint64_t longest_header = 100'000'000;  // the format's own limit

SafetensorsHeader read_header(const InputFile& file, const FileCursor& cursor) {
  std::uint64_t length = 0;
  cursor(&length, sizeof length);
  if (length > longest_header) {
    if (file.opening(4) == "PK\3\4") refuse("it is a zip archive, not a safetensors file");
    refuse("not a safetensors file: the header claims ", length, " bytes, past the limit of ",
           longest_header);
  }
  if (length > cursor.remaining()) refuse("the header is truncated");
  std::string json(length, '\0');
  cursor(json.data(), length);
  return parse_safetensors_header(json);
}

StoredArray described_array(const SafetensorsHeader::Entry& entry) {
  if (!entry.dtype || !entry.shape || !entry.data_offsets || entry.data_offsets->size() != 2) {
    refuse("it needs a dtype, a shape and two data_offsets");
  }
  const StoredType* type = find_stored_type(&StoredType::safetensors, *entry.dtype);
  if (type == nullptr) refuse("the dtype ", excerpt(*entry.dtype), " is not supported");
  StoredArray array(*type, *entry.shape);
  const std::uint64_t begin = entry.data_offsets->front(), end = entry.data_offsets->back();
  if (end < begin || end - begin != array.bytes()) {
    refuse("the shape ", array.shape(), " takes ", array.bytes(), " bytes, but data_offsets is [",
           begin, ", ", end, "]");
  }
  return array;
}

/// The arrays of `entries`, which it sorts into the order of their data.
std::vector<StoredArray> lay_out(std::vector<SafetensorsHeader::Entry>& entries,
                                 std::uint64_t available) {
  std::sort(entries.begin(), entries.end(),
            [](const auto& a, const auto& b) { return a.data_offsets < b.data_offsets; });
  std::vector<StoredArray> arrays;
  std::uint64_t end = 0;
  for (const SafetensorsHeader::Entry& entry : entries) {
    naming_part("tensor", entry.name, [&] {
      arrays.push_back(described_array(entry));
      const std::uint64_t begin = entry.data_offsets->front();
      if (begin != end) refuse(begin < end ? "it overlaps another" : "a hole comes before it");
      end = entry.data_offsets->back();
      if (end > available) refuse("the data is truncated: ", available, " bytes of ", end);
    });
  }
  if (end < available) refuse(available - end, " spare bytes follow the data");
  return arrays;
}

std::string checked_json(const std::string& value) {
  std::optional<std::string> json = json_string(value);
  if (!json) fail<ValueError>("save_safetensors", "expected UTF-8 text, got ", excerpt(value));
  return std::move(*json);
}

/// Widest elements first, which leaves every tensor aligned for readers that map the file.
std::vector<const TensorMap::value_type*> in_saving_order(const TensorMap& tensors) {
  constexpr const char* function = "save_safetensors";
  for (const auto& [name, x] : tensors) {
    if (!x.defined()) fail<ValueError>(function, "the tensor ", excerpt(name), " is undefined");
    if (name == metadata_key) fail<ValueError>(function, "the name ", name, " is reserved");
    if (stored_type(x.dtype()).safetensors.empty()) {
      fail<TypeError>(function, excerpt(name), " is ", x.dtype(),
                      ", which safetensors lacks; use save_npz, or cast to complex64");
    }
  }
  std::vector<const TensorMap::value_type*> order;
  for (std::size_t size = 8; size > 0; size /= 2) {
    for (const auto& named : tensors) {
      if (dtype_size(named.second.dtype()) == size) order.push_back(&named);
    }
  }
  return order;
}

void add_item(std::string& list, const std::string& item) {
  if (!list.empty()) list += ',';
  list += item;
}

std::string header_json(const std::vector<const TensorMap::value_type*>& tensors,
                        const io::Metadata& metadata) {
  std::string strings, entries;
  for (const auto& [key, value] : metadata) {
    add_item(strings, checked_json(key) + ':' + checked_json(value));
  }
  if (!metadata.empty()) entries = text('"', metadata_key, "\":{", strings, '}');
  std::uint64_t end = 0;
  for (const auto* named : tensors) {
    const auto& [name, x] = *named;
    const StoredType& type = stored_type(x.dtype());
    const std::uint64_t begin = end;
    end += static_cast<std::uint64_t>(x.size()) * type.size;
    add_item(entries, text(checked_json(name), R"(:{"dtype":")", type.safetensors, R"(","shape":)",
                           x.shape(), R"(,"data_offsets":[)", begin, ',', end, "]}"));
  }
  std::string json = '{' + entries + '}';
  json.append((8 - json.size() % 8) % 8, ' ');
  return json;
}

}  // namespace
}  // namespace xtape::detail

namespace xtape::io {
using namespace detail;

TensorMap load_safetensors(const std::string& path, Metadata& metadata) {
  return naming_file("load_safetensors", path, [&] {
    const InputFile file(path);
    const FileCursor cursor(file);
    SafetensorsHeader header = read_header(file, cursor);
    const std::vector<StoredArray> arrays = lay_out(header.entries, cursor.remaining());
    TensorMap tensors;
    for (std::size_t index = 0; index < arrays.size(); ++index) {
      const std::string& name = header.entries[index].name;
      Tensor x = naming_part("tensor", name, [&] { return arrays[index].read(cursor); });
      if (!tensors.emplace(name, std::move(x)).second)
        refuse("two tensors are named ", excerpt(name));
    }
    metadata = std::move(header.metadata);
    return tensors;
  });
}

TensorMap load_safetensors(const std::string& path) {
  Metadata ignored;
  return load_safetensors(path, ignored);
}

void save_safetensors(const std::string& path, const TensorMap& tensors, const Metadata& metadata) {
  const auto order = in_saving_order(tensors);
  const std::string json = header_json(order, metadata);
  naming_file("save_safetensors", path, [&] {
    const std::uint64_t length = json.size();
    if (length > longest_header) {
      refuse("the header would take ", length, " bytes, past the limit of ", longest_header);
    }
    AtomicFile file(path);
    file.write({reinterpret_cast<const char*>(&length), sizeof length});
    file.write(json);
    for (const auto* named : order) file.write(bytes_of(packed(named->second)));
    file.commit();
  });
}

}  // namespace xtape::io

// npy: a magic string, a version, a Python dict that describes the array, and the data.
#include "io/npy.hpp"

#include <algorithm>
#include <charconv>
#include <optional>

#include "core/storage.hpp"
#include "io/fault.hpp"
#include "io/file.hpp"
#include "xtape/io.hpp"

namespace xtape::detail {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr std::uint32_t longest_header = 1U << 20;
constexpr std::size_t data_alignment = 64;

struct Header {
  std::optional<std::string_view> descr;
  std::optional<bool> fortran_order;
  std::optional<std::vector<std::uint64_t>> shape;
};

/// Reads the little of Python that a header uses.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    Header header;
    expect("{");
    items_until("}", [&] { entry(header); });
    skip_spaces();
    if (!rest_.empty()) unexpected("its end");
    if (!header.descr || !header.fortran_order || !header.shape) {
      refuse("the header lacks one of 'descr', 'fortran_order' and 'shape'");
    }
    return header;
  }

 private:
  void entry(Header& header) {
    const std::string_view key = string();
    expect(":");
    if (key == "descr") {
      if (accept("[")) refuse("structured arrays are not supported; save each field on its own");
      header.descr = string();
    } else if (key == "fortran_order") {
      header.fortran_order = accept("True");
      if (!*header.fortran_order) expect("False");
    } else if (key == "shape") {
      header.shape.emplace();
      expect("(");
      items_until(")", [&] { header.shape->push_back(dimension()); });
    } else {
      refuse("the header has the unknown key ", excerpt(key));
    }
  }

  void items_until(std::string_view closer, FunctionRef<void()> item) {
    while (!accept(closer)) {
      item();
      if (!accept(",")) return expect(closer);
    }
  }

  std::string_view string() {
    const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    const std::size_t end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) unexpected("a string");
    const std::string_view value = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return value;
  }

  std::uint64_t dimension() {
    skip_spaces();
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) unexpected("a dimension");
    rest_.remove_prefix(static_cast<std::size_t>(end - rest_.data()));
    accept("L");  // Python 2's long
    return value;
  }

  void skip_spaces() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!starts_with(rest_, token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) unexpected(excerpt(token));
  }

  [[noreturn]] void unexpected(const std::string& wanted) const {
    refuse("the header is malformed: expected ", wanted, " at ", excerpt(rest_.substr(0, 24)));
  }

  std::string_view rest_;
};

const StoredType& element_type(std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (const StoredType* type = find_stored_type(&StoredType::npy, code)) return *type;
  const char kind = code.empty() ? '\0' : code[0];
  const char* reason = kind == 'O'                  ? ": it holds pickled Python objects"
                       : kind == 'U' || kind == 'S' ? ": it holds strings"
                       : kind == 'M' || kind == 'm' ? ": it holds dates or times"
                       : kind == 'V' ? ": it is void, as bfloat16 is to NumPy; use safetensors"
                                     : "";
  refuse("the dtype ", excerpt(descr), " is not supported", reason);
}

/// Reads up to the data, and takes what it has read off `size`.
std::string read_header(ReadBytes read_bytes, std::uint64_t& size) {
  const auto take = [&](std::uint64_t count) {
    if (count > size) refuse("the header is truncated");
    std::string bytes(count, '\0');
    read_bytes(bytes.data(), count);
    size -= count;
    return bytes;
  };
  const std::string opening = take(std::min<std::uint64_t>(magic.size(), size));
  if (starts_with(opening, "PK")) refuse("it is a zip archive, not an npy file; use load_npz");
  if (!starts_with(magic, opening)) refuse("not an npy file, which opens with \\x93NUMPY");
  const auto version = static_cast<std::uint8_t>(take(2)[0]);
  if (version < 1 || version > 3) refuse("npy version ", version, " is not supported");
  std::uint32_t length = 0;
  take(version == 1 ? 2 : 4).copy(reinterpret_cast<char*>(&length), sizeof length);
  if (length > longest_header) {
    refuse("the header claims ", length, " bytes, past the limit of ", longest_header);
  }
  return take(length);
}

Shape reversed(const Shape& shape) {
  Shape result;
  for (std::size_t axis = shape.size(); axis-- > 0;) result.push_back(shape[axis]);
  return result;
}

std::string header_for(std::string_view descr, const Shape& shape) {
  std::string dims;
  for (const std::int64_t dim : shape) dims += text(dims.empty() ? "" : ", ", dim);
  std::string dict = text("{'descr': '", descr, "', 'fortran_order': False, 'shape': (", dims,
                          shape.size() == 1 ? "," : "", "), }");
  constexpr std::size_t prefix = magic.size() + 4;
  dict.append(data_alignment - 1 - (prefix + dict.size()) % data_alignment, ' ');
  dict += '\n';
  return text(magic, '\1', '\0', static_cast<char>(dict.size() & 0xFF),
              static_cast<char>(dict.size() >> 8), dict);
}

}  // namespace

std::string read_npy_text(ReadBytes read_bytes, std::uint64_t size) {
  constexpr std::uint64_t longest = 256;
  const std::string dict = read_header(read_bytes, size);
  const Header header = HeaderParser(dict).parse();
  if (header.descr->find_first_of("SU") > 1 || !header.shape->empty() || size > longest) {
    refuse("expected one short string, got the dtype ", excerpt(*header.descr));
  }
  std::string letters(size, '\0');
  read_bytes(letters.data(), size);
  letters.erase(std::remove(letters.begin(), letters.end(), '\0'), letters.end());
  return letters;
}

std::string npy_of_text(std::string_view bytes) {
  return text(header_for(text("|S", bytes.size()), {}), bytes);
}

Tensor read_npy(ReadBytes read_bytes, std::uint64_t size) {
  const std::string dict = read_header(read_bytes, size);
  const Header header = HeaderParser(dict).parse();
  const StoredArray array(element_type(*header.descr), *header.shape);
  array.check_fills(size);
  Tensor x = array.read(read_bytes, starts_with(*header.descr, ">"));
  if (!*header.fortran_order) return x;
  return view(x, x.shape(), reversed(row_major_strides(reversed(x.shape()))));
}

std::string npy_header(const char* function, const Tensor& x) {
  check_defined(function, x);
  const StoredType& type = stored_type(x.dtype());
  if (type.npy.empty()) {
    fail<TypeError>(function, "NumPy has no ", x.dtype(),
                    "; use save_safetensors, or cast to float32");
  }
  return header_for(text(type.size == 1 ? '|' : '<', type.npy), x.shape());
}

}  // namespace xtape::detail

namespace xtape::io {
using namespace detail;

Tensor load_npy(const std::string& path) {
  return naming_file("load_npy", path, [&] {
    const InputFile file(path);
    return read_npy(FileCursor(file), file.size());
  });
}

void save_npy(const std::string& path, const Tensor& x) {
  const std::string header = npy_header("save_npy", x);
  naming_file("save_npy", path, [&] {
    AtomicFile file(path);
    file.write(header);
    file.write(bytes_of(packed(x)));
    file.commit();
  });
}

}  // namespace xtape::io

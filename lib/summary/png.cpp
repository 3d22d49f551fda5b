#include "summary/png.hpp"

#include <zlib.h>

#include <new>
#include <string_view>

namespace xtape::detail {
namespace {

void append_big_endian(std::string& bytes, std::uint64_t word) {
  for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(word >> shift);
}

void append_chunk(std::string& file, const char* type, std::string_view content) {
  append_big_endian(file, content.size());
  const std::size_t start = file.size();
  file.append(type).append(content);
  const auto* checked = reinterpret_cast<const Bytef*>(file.data() + start);
  append_big_endian(file, crc32_z(0, checked, file.size() - start));
}

std::string deflated(const std::string& bytes) {
  uLongf size = compressBound(bytes.size());
  std::string result(size, '\0');
  // With room for the worst case, only a lack of memory can stop it.
  if (compress(reinterpret_cast<Bytef*>(result.data()), &size,
               reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != Z_OK) {
    throw std::bad_alloc();
  }
  result.resize(size);
  return result;
}

}  // namespace

std::string encode_png(const std::uint8_t* pixels, std::int64_t height, std::int64_t width,
                       int channels) {
  constexpr char bit_depth = 8, no_filter = 0;
  constexpr char colour_types[] = {0, 0, 0, 2, 6};  // by the number of channels
  constexpr std::size_t longest_chunk = 1 << 30;

  std::string header;
  append_big_endian(header, width);
  append_big_endian(header, height);
  header += {bit_depth, colour_types[channels], 0, 0, 0};

  const std::int64_t row_bytes = width * channels;
  std::string rows;
  rows.reserve(height * (row_bytes + 1));
  for (std::int64_t row = 0; row < height; ++row) {
    rows += no_filter;
    rows.append(reinterpret_cast<const char*>(pixels + row * row_bytes), row_bytes);
  }
  const std::string data = deflated(rows);

  std::string file = "\x89PNG\r\n\x1A\n";
  append_chunk(file, "IHDR", header);
  for (std::size_t start = 0; start < data.size(); start += longest_chunk) {
    append_chunk(file, "IDAT", std::string_view(data).substr(start, longest_chunk));
  }
  append_chunk(file, "IEND", {});
  return file;
}

}  // namespace xtape::detail

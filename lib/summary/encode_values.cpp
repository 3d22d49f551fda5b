#include <algorithm>
#include <cmath>
#include <limits>
#include <protozero/pbf_writer.hpp>
#include <vector>

#include "core/check.hpp"
#include "core/names.hpp"
#include "core/span.hpp"
#include "core/storage.hpp"
#include "summary/encode.hpp"
#include "summary/png.hpp"

namespace xtape::detail {
namespace {

using protozero::pbf_writer;

// The field numbers of each message.
struct SummaryField {
  enum { value = 1 };
};
struct ValueField {
  enum { tag = 1, simple_value = 2, image = 4, histogram = 5, tensor = 8, metadata = 9 };
};
struct HistogramField {
  enum { min = 1, max, count, sum, sum_squares, bucket_limits, bucket_counts };
};
struct ImageField {
  enum { height = 1, width, channels, file };
};
struct TensorField {
  enum { dtype = 1, shape = 2, strings = 8 };
};
struct MetadataField {
  enum { plugin_data = 1, plugin_name = 1 };
};

std::string summary_of(const std::string& tag, FunctionRef<void(pbf_writer&)> add_content) {
  std::string bytes;
  {
    pbf_writer summary(bytes);
    pbf_writer value(summary, SummaryField::value);
    value.add_string(ValueField::tag, as_utf8(tag));
    add_content(value);
  }
  return bytes;
}

void check_real(const char* function, const Tensor& x) {
  check_defined(function, x);
  check_dtype(function, x.dtype(), reals | booleans);
}

// Widens a piece at a time, so that a large tensor is not copied whole.
template <class F>
void for_each_double(const Tensor& contiguous, const F& f) {
  constexpr std::int64_t piece_size = 1024;
  double piece[piece_size];
  const DType dtype = contiguous.dtype();
  for (std::int64_t first = 0; first < contiguous.size(); first += piece_size) {
    const std::int64_t size = std::min(piece_size, contiguous.size() - first);
    convert(piece, float64, data_of<char>(contiguous) + first * dtype_size(dtype), dtype, size);
    std::for_each(piece, piece + size, f);
  }
}

struct Histogram {
  double min = 0, max = 0, sum = 0, sum_squares = 0;
  std::vector<double> limits, counts;  // each bucket's right edge, and how many it holds
};

Histogram histogram_of(const char* function, const std::string& tag, const Tensor& x) {
  Histogram result;
  if (x.size() == 0) return result;
  const Tensor values = packed(x);
  result.min = std::numeric_limits<double>::infinity();
  result.max = -result.min;
  for_each_double(values, [&](double value) {
    if (!std::isfinite(value)) {
      fail<ValueError>(function, "expected finite values for \"", tag, "\", got ", value);
    }
    result.min = std::min(result.min, value);
    result.max = std::max(result.max, value);
    result.sum += value;
    result.sum_squares += value * value;
  });

  // Halved, the range of any doubles fits in a double.
  const double half_range = result.max / 2 - result.min / 2;
  const int buckets = half_range > 0 ? 30 : 1;
  for (int i = 1; i < buckets; ++i) {
    const double half_way = half_range * (static_cast<double>(i) / buckets);
    result.limits.push_back(std::min(result.min + half_way + half_way, result.max));
  }
  result.limits.push_back(result.max);
  result.counts.resize(buckets);
  for_each_double(values, [&](double value) {
    const double place = buckets == 1 ? 0 : (value / 2 - result.min / 2) / half_range * buckets;
    ++result.counts[std::min(static_cast<int>(place), buckets - 1)];
  });
  return result;
}

std::vector<std::uint8_t> pixels_of(const Tensor& image) {
  const double white = image.dtype() == uint8 ? 1 : 255;
  std::vector<std::uint8_t> pixels;
  pixels.reserve(image.size());
  for_each_double(packed(image), [&](double value) {
    const double level = value > 0 ? std::min(value * white, 255.0) : 0;  // NaN is black
    pixels.push_back(static_cast<std::uint8_t>(std::lround(level)));
  });
  return pixels;
}

// Markdown shows indented lines as they are.
std::string as_code_block(std::string_view text) {
  constexpr std::string_view indent = "    ";
  std::string block(indent);
  for (std::size_t i = 0; i < text.size(); ++i) {
    block += text[i];
    const bool ends_line = text[i] == '\n' || (text[i] == '\r' && text.substr(i + 1, 1) != "\n");
    if (ends_line) block += indent;
  }
  return block;
}

}  // namespace

std::string encode_scalar(const char* function, const std::string& tag, const Tensor& value) {
  check_real(function, value);
  if (value.size() != 1) {
    fail<ShapeError>(function, "expected one element for \"", tag, "\", got ", value.shape());
  }
  float number = 0;
  convert(&number, float32, data_of(value), value.dtype(), 1);
  return summary_of(tag, [&](pbf_writer& out) { out.add_float(ValueField::simple_value, number); });
}

std::string encode_histogram(const char* function, const std::string& tag, const Tensor& values) {
  check_real(function, values);
  const Histogram histogram = histogram_of(function, tag, values);
  return summary_of(tag, [&](pbf_writer& value) {
    pbf_writer out(value, ValueField::histogram);
    out.add_double(HistogramField::min, histogram.min);
    out.add_double(HistogramField::max, histogram.max);
    out.add_double(HistogramField::count, static_cast<double>(values.size()));
    out.add_double(HistogramField::sum, histogram.sum);
    out.add_double(HistogramField::sum_squares, histogram.sum_squares);
    const auto &limits = histogram.limits, &counts = histogram.counts;
    out.add_packed_double(HistogramField::bucket_limits, limits.begin(), limits.end());
    out.add_packed_double(HistogramField::bucket_counts, counts.begin(), counts.end());
  });
}

std::string encode_image(const char* function, const std::string& tag, const Tensor& image) {
  check_defined(function, image);
  check_dtype(function, image.dtype(), floats | set_of({uint8}));
  const Shape& shape = image.shape();
  const std::int64_t channels = shape.size() == 2 ? 1 : shape.size() == 3 ? shape[2] : 0;
  constexpr std::int64_t most_elements = 1 << 30;
  if ((channels != 1 && channels != 3 && channels != 4) || image.size() == 0 ||
      image.size() > most_elements) {
    fail<ShapeError>(function, "expected [height, width] or [height, width, 1, 3 or 4] with 1 to ",
                     most_elements, " elements, got ", shape);
  }
  const std::string file =
      encode_png(pixels_of(image).data(), shape[0], shape[1], static_cast<int>(channels));
  return summary_of(tag, [&](pbf_writer& value) {
    pbf_writer out(value, ValueField::image);
    out.add_int64(ImageField::height, shape[0]);
    out.add_int64(ImageField::width, shape[1]);
    out.add_int64(ImageField::channels, channels);
    out.add_bytes(ImageField::file, file);
  });
}

std::string encode_text(const std::string& tag, const std::string& text) {
  return summary_of(tag, [&](pbf_writer& value) {
    {
      pbf_writer metadata(value, ValueField::metadata);
      pbf_writer(metadata, MetadataField::plugin_data)
          .add_string(MetadataField::plugin_name, "text");
    }
    constexpr int string_dtype = 7;
    pbf_writer tensor(value, ValueField::tensor);
    tensor.add_enum(TensorField::dtype, string_dtype);
    tensor.add_message(TensorField::shape, std::string());
    tensor.add_bytes(TensorField::strings, as_code_block(as_utf8(text)));
  });
}

}  // namespace xtape::detail

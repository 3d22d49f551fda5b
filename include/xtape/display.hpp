/// \file
/// Tables, images and plots, as HTML, PNG and SVG. Opt-in; a notebook shows them as they are, and
/// any program may write them to a file. Names and labels are escaped.
#pragma once

#include <string>
#include <vector>

#include "xtape/tensor.hpp"

namespace xtape::display {

/// Something to show.
struct Document {
  std::string mime_type;    ///< "text/html", "image/png" or "image/svg+xml".
  std::string content;      ///< The bytes of a file of that type.
  std::string description;  ///< For where only plain text can be shown.

  /// The content in Base64, as notebooks and `data:` addresses hold binary files.
  XTAPE_API std::string base64() const;
};

/// How `table` labels and shortens.
struct TableOptions {
  std::string name = {};                  ///< Goes before the dtype and shape in the caption.
  std::vector<std::string> rows = {};     ///< A label for each row; their positions if empty.
  std::vector<std::string> columns = {};  ///< A label for each column; likewise.
  int edge_items = 5;                     ///< As in SummarizeOptions.
  int precision = -1;                     ///< As in SummarizeOptions.
};

/// A matrix, or a vector as one row, as an HTML table.
XTAPE_API Document table(const Tensor& x, const TableOptions& options = {});

/// How `image` draws.
struct ImageOptions {
  int zoom = 1;            ///< Each element is a square of this many pixels a side.
  bool normalize = false;  ///< Stretches the finite values from black to white, whatever they are.
};

/// A tensor of shape [height, width] or [height, width, 1, 3 or 4] as a PNG image. Integers run
/// from 0 to 255, and floats and bools from 0 to 1; other values clamp, and NaN is black.
XTAPE_API Document image(const Tensor& x, ImageOptions options = {});

/// One line of a plot.
struct Series {
  std::string name;  ///< In the legend, unless empty.
  Tensor y;          ///< A vector of real numbers. The line breaks at any that cannot be drawn.
  Tensor x = {};     ///< Where each goes; 0, 1, 2, ... if undefined.
};

/// How `plot` labels and scales.
struct PlotOptions {
  std::string title = {};    ///< Above the plot.
  std::string x_label = {};  ///< Below it.
  std::string y_label = {};  ///< Beside it.
  bool log_y = false;        ///< Whether the vertical scale is logarithmic.
};

/// A vector, such as a loss at each step, as an SVG line plot.
XTAPE_API Document plot(const Tensor& y, const PlotOptions& options = {});

/// Several lines in one plot: `plot({{"train", a}, {"test", b}})`.
XTAPE_API Document plot(const std::vector<Series>& lines, const PlotOptions& options = {});

}  // namespace xtape::display

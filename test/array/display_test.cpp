#include "xtape/display.hpp"

#include <limits>

#include "support/testing.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"

using namespace xtape;

namespace {

constexpr double nan_value = std::numeric_limits<double>::quiet_NaN();
const char* const markup = "<b a=\"1\">&'\x01\xFF\xC3\xA9";
const char* const as_text = "&#60;b a=&#34;1&#34;&#62;&#38;&#39;&#65533;&#65533;\xC3\xA9";

int count_in(const display::Document& document, const std::string& part) {
  int count = 0;
  for (std::size_t at = 0; (at = document.content.find(part, at)) != std::string::npos; ++at) {
    ++count;
  }
  return count;
}

std::string png_of(const Literal& bytes) { return display::image(constant(bytes, uint8)).content; }

}  // namespace

TEST_CASE("a matrix is an HTML table") {
  const auto table = display::table(transpose(constant({{1, 2}, {3, 4}})), {"w", {}, {"a", "b"}});
  CHECK(table.mime_type == "text/html");
  CHECK(table.content ==
        "<table>\n<caption>w: INT32[2, 2]</caption>\n<tr><th></th><th>a</th><th>b</th></tr>\n"
        "<tr><th>0</th><td>1</td><td>3</td></tr>\n<tr><th>1</th><td>2</td><td>4</td></tr>\n"
        "</table>\n");
  CHECK(count_in(display::table(zeros({500, 500})), "<td>0.0</td>") == 100);
  CHECK(count_in(display::table(range(3)), "<td>") == 3);
  CHECK_ERROR(ShapeError, "[2, 2, 2]", display::table(zeros({2, 2, 2})));
  CHECK_ERROR(ShapeError, "2 row labels, got 1", display::table(eye(2), {"", {"a"}}));
}

TEST_CASE("names and labels stay text") {
  const auto table = display::table(eye(1), {markup, {markup}, {markup}});
  const auto plot = display::plot({{markup, range(3)}}, {markup, markup, markup});
  CHECK(count_in(table, as_text) == 3);
  CHECK(count_in(plot, as_text) == 4);
  CHECK(count_in(table, "<b") + count_in(plot, "<b") == 0);
}

TEST_CASE("an image scales, clamps and zooms") {
  const Tensor x = constant({{-1.0, 0.5, 3.0, nan_value}});
  CHECK(display::image(x).content.substr(1, 3) == "PNG");
  CHECK(display::image(x).content == png_of({{0, 128, 255, 0}}));
  CHECK(display::image(x, {1, true}).content == png_of({{0, 96, 255, 0}}));
  CHECK(display::image(x).content != png_of({{0, 96, 255, 0}}));
  CHECK(display::image(constant({{true, false}}), {2}).content ==
        png_of({{255, 255, 0, 0}, {255, 255, 0, 0}}));
  CHECK_ERROR(ShapeError, "[2, 2, 2]", display::image(zeros({2, 2, 2})));
  CHECK_ERROR(ValueError, "zoom 0", display::image(x, {0}));
}

TEST_CASE("base64 pads") {
  CHECK(display::Document{"", "\xFF\xFE>", ""}.base64() == "//4+");
  CHECK(display::Document{"", "foob", ""}.base64() == "Zm9vYg==");
  CHECK(display::Document{"", "fooba", ""}.base64() == "Zm9vYmE=");
}

TEST_CASE("a plot spans its frame, and breaks at what cannot be drawn") {
  CHECK(count_in(display::plot(constant({4, 0, 2})), "d='M80 36h0L350 310L620 173'") == 1);
  CHECK(count_in(display::plot(constant({100.0, 0.0, 1.0, 10.0}), {"", "", "", true}),
                 "d='M80 36h0M440 310h0L620 173'") == 1);
  for (const Tensor& y : {zeros({0}), ones({1}), fill({3}, 1.7e308), constant({nan_value}),
                          constant({-1.7e308, 1.7e308}), constant({0.0, 5e-324})}) {
    const auto plot = display::plot(y);
    CHECK(count_in(plot, "nan") + count_in(plot, "inf") == 0);
  }
  CHECK_ERROR(ShapeError, "got 2 and 3", display::plot({{"", range(3), range(2)}}));
  CHECK_ERROR(ShapeError, "vector", display::plot(eye(2)));
}

TEST_CASE("a long plot is small, and keeps its spikes") {
  const auto plot = display::plot(pad(ones({1}), {{100001, 100001}}));
  CHECK(plot.content.size() < 30000);
  CHECK(count_in(plot, "L350 36") == 1);
}

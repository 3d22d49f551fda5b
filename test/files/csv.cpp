// Tables, as people and programs save them.
#include <cmath>
#include <random>

#include "files/fixture.hpp"
#include "xtape/io.hpp"

namespace xtape::testing {
namespace {

using Options = io::CsvOptions;

Tensor load(const std::string& text, const Options& options = {}) {
  return io::load_csv(Folder().with(text), options);
}

TensorMap load_columns(const std::string& text, const Options& options = {}) {
  return io::load_csv_columns(Folder().with(text), options);
}

template <class Member, class Value = Member>
Options with(Member Options::*member, const Value& value, Options options = {}) {
  options.*member = value;
  return options;
}

TEST_CASE("one table, however it was saved") {
  const char* const with_header[] = {
      "a,b\n1.5,-2\n1234,0.25\n",
      ("\xEF\xBB\xBF"
       "a,b\r\n1.5,-2\r\n1234,0.25"),
      "a,b\r1.5,-2\r1234,0.25\r",
      "a,b\r\r\n1.5,-2\r\r\n1234,0.25\r\r\n",
      "a;b\n1,5;-2\n1.234;0,25\n",
      "a;b\n1.5;-2\n1'234;0.25\n",
      "a\tb\n1,5\t\u22122\n1\u00A0234\t,25\n",
      "   a      b\n 1.5\t  -2 \n1234   0.25\n",
      "a b\n1,5 -2\n1234 0,25\n",
      "| a | b |\n|---|--:|\n| 1.5 | -2 |\n| 1234 | .25 |\n",
      "\"a\",\"b\"\n\"1,5\",\"-2\"\n\"1234\",\"0,25\"\n",
      " a , b \n+1.5, -2e0\n\"1,234\", 25%\n",
      "sep=;\na;b\n1,5;-2\n1234;0,25\n",
      "sep=:\na:b\n1.5:-2\n1234:0.25\n",
      "a,b,\n1.5,-2,\n1234,0.25,\n,,\n,,\n",
      "a,b\n1.5,-2,\n1234,0.25,\n",
      "a,b,\n1.5,-2\n1234,0.25\n",
      ",,,\n,a,,b\n,1.5,,-2\n,1234,,0.25\n",
      "Results of run 5\n\n# note, 1\na,b\n\n1.5,-2\n  \n,\n # more\n1234,0.25\n\n",
      "Results,\na,b\n1.5,-2\n1234,0.25\n",
      "Results, final, really\na,b\n1.5,-2\n1234,0.25\n",
      "Exported by,Ann\nRate,100\n\na,b\n1.5,-2\n1234,0.25\n",
      "Run 5 of many\na b\n1.5 -2\n1234 0.25\n",
      "a,b\n(m),[1/s]\n1.5,-2\n1234,0.25\n",
      "# a b\n1.5e+00 -2.0e+00\n1.234e+03 2.5e-01\n",
      ",a,b\n0,1.5,-2\n1,1234,0.25\n",
      "\"\",\"a\",\"b\"\n\"1\",1.5,-2\n\"2\",1234,0.25\n",
      "\"a\" \"b\"\n\"1\" 1.5 -2\n\"2\" 1234 0.25\n",
      "a\tb\nfirst\t1.5\t-2\nsecond\t1234\t0.25\n"};
  for (const std::string text : with_header) {
    INFO(text);
    CHECK(load(text).shape() == Shape{2, 2});
    CHECK_VALUES(load(text), {1.5, -2, 1234, 0.25});
    CHECK(load_columns(text).size() == 2);
    CHECK_VALUES(load_columns(text).at("b"), {-2, 0.25});
    CHECK_VALUES(load(text, {{"B ", "a"}}), {-2, 1.5, 0.25, 1234});
  }
  for (const std::string text : {"1.5,-2\n1234,0.25", "1,5;-2;\n1234;0,25;\n",
                                 "1.5, -2\n1234, 0.25\n", "My own results\n1.5 -2\n1234 0.25\n",
                                 "Title\n1.5,-2\n1234,0.25\n", ",0,1\n0,1.5,-2\n1,1234,0.25\n"}) {
    INFO(text);
    CHECK(load(text).shape() == Shape{2, 2});
    CHECK_VALUES(load(text), {1.5, -2, 1234, 0.25});
  }
}

TEST_CASE("missing and special values") {
  CHECK_VALUES(load("1,,3\n,NA,n/a\n#N/A,null,?\nNaN,-Inf,\u2212inf\n"),
               {1, NAN, 3, NAN, NAN, NAN, NAN, NAN, NAN, NAN, -INFINITY, -INFINITY});
  CHECK_VALUES(load("NA,NA\n1,2\n"), {NAN, NAN, 1, 2});
  CHECK_VALUES(load("a\tb\tc\n\t2\t\n"), {NAN, 2, NAN});
  CHECK_VALUES(load("1e-400,5e-324,0.1\n"), {0, 5e-324, 0.1});
  CHECK_VALUES(load("a,b\n-999,-\n1,2\n", with(&Options::missing, {"-999", "-"})),
               {NAN, NAN, 1, 2});
  CHECK_VALUES(load("name,x\nAnn,NA\nBo,2\n", {{1}}), {NAN, 2});
  CHECK_VALUES(load("1,2\n,\n3,4\n", with(&Options::keep_empty_rows, true)),
               {1, 2, NAN, NAN, 3, 4});

  std::string late = "1,\n";
  for (int row = 0; row < 300; ++row) late += "1.5,\n";
  CHECK(load(late).shape() == Shape{301, 1});
  CHECK_VALUES(load(late + "1,7\n")[-1], {1, 7});
}

TEST_CASE("numbers of any length are rounded correctly, in rows that shorten") {
  std::mt19937 random(3);
  std::string text;
  std::vector<double> expected;
  for (unsigned row = 0; row < 5000; ++row) {
    std::string cell = random() % 2 == 0 ? "-" : "";
    const std::size_t digits = 1 + random() % (25 - row / 250), point = random() % (digits + 1);
    for (std::size_t at = 0; at < digits; ++at) {
      cell += static_cast<char>('0' + random() % 10);
      if (at == point) cell += '.';
    }
    if (row % 9 == 0) cell += "E-3";
    expected.push_back(std::stod(cell));
    text += cell + '\n';
  }
  CHECK_VALUES(load(text), expected);
  CHECK(std::signbit(load("-0.0").item<double>()));
}

TEST_CASE("a single column") {
  CHECK(load("Sensor 1\n1.125\n2\n\n").shape() == Shape{2, 1});
  CHECK_VALUES(load_columns("Sensor 1\n1.125\n\"\"\n2\n").at("Sensor 1"), {1.125, NAN, 2});
  CHECK_ERROR(IoError, "line 3, column 1: an empty line", load("x\n1\n\n2\n"));
  CHECK_VALUES(load("x\n1\n\n2\n", with(&Options::keep_empty_rows, false)), {1, 2});
  CHECK_ERROR(IoError, "one number or several", load("x\n1,5\n2,25\n"));
  CHECK_ERROR(IoError, "one number or several", load("1,5\n2,05\n"));
  CHECK_ERROR(IoError, "one number or several", load("price\n1 234\n2 345\n"));
  CHECK_VALUES(load("x\n1,5\n2,25\n", with(&Options::decimal, ',')), {1.5, 2.25});
  CHECK_VALUES(load("x\n1,5\n2,25\n", with(&Options::delimiter, ',')), {1, 5, 2, 25});
}

TEST_CASE("columns are chosen by name or position, and the others may hold anything") {
  const std::string text =
      "id,\"note \"\"x\"\"\",v\n1,\"a, \"\"b\"\"\nc\",2.5\n2,12 Main St 4000; 5\" nail,3\n";
  CHECK_VALUES(load(text, {{"v", 0}}), {2.5, 1, 3, 2});
  CHECK_VALUES(load_columns(text, {{"V"}}).at("V"), {2.5, 3});
  CHECK_ERROR(IoError, "line 5, column 3 ('v'): 'x'", load(text + "3,,x\n", {{2}}));
  CHECK_ERROR(IoError, "the header has 'id', 'note \"x\"', 'v'", load(text, {{"w"}}));
  CHECK_ERROR(IoError, "0 to 2", load(text, {{3}}));
  CHECK_ERROR(IoError, "position -1", load(text, {{-1}}));
  CHECK_VALUES(load("land,2019,2020\nFR,1,2\n", {{"2020"}}), {2});
  CHECK_VALUES(load("a,A\n1,2\n", {{"A"}}), {2});
  CHECK_ERROR(IoError, "both named", load("a,a\n1,2\n", {{"a"}}));
  CHECK_ERROR(IoError, "two columns are named", load_columns("a,a\n1,2\n"));
  CHECK_ERROR(IoError, "has no name", load_columns("1,2\n3,4\n"));
}

TEST_CASE("what is wrong or ambiguous is refused, with its place and cause") {
  const std::pair<std::string, std::string> cases[] = {
      {"a,b\n1,2\n3,x\n", "line 3, column 2 ('b'): 'x' is not a number"},
      {"1,x\n2,3\n", "line 1, column 2: 'x' is not a number"},
      {"a,b\nfoo,bar\n1,2\n", "line 2, column 1 ('a'): 'foo'"},
      {"a,b\nfoo,1\n1,2\n3,4\n", "line 2, column 1 ('a'): 'foo'"},
      {"a,b\n1,2\na,b\n3,4\n", "line 3, column 1"},
      {"1,2\n#DIV/0!,3\n", "line 2, column 1: '#DIV/0!'"},
      {"a;b\n1;2024-01-02\n", "'2024-01-02' is not a number"},
      {"1,2\n3,1e999\n", "'1e999' is not a number that float64 holds"},
      {"1,2\n3,0x10\n", "'0x10'"},
      {"1,2\n3,nan(1)\n", "'nan(1)'"},
      {"1;2\n3;1,23,4\n", "'1,23,4'"},
      {"1,2,3\n4,5\n", "line 2, column 3: the row is ragged"},
      {"1,2\n3,4,5\n6,7\n", "line 2, column 3: the row is ragged"},
      {"1\n2,5\n3\n", "ragged"},
      {"a,b\n1,5,2,5\n3,5,4,5\n", "line 2, column 3: the row is ragged"},
      {"a,b,c\n1,2\n3,4\n", "line 2, column 3: the row is ragged"},
      {"a,b\n1\n2\n", "ragged"},
      {"a b\n1 0.5 0.7\n2 0.1 0.2\n", "ragged"},
      {"a,b\n1,2\nSource: a survey\n", "skip_footer"},
      {"a,b\n1,\"2\n3,4\n", "line 2, column 2: a quote is never closed"},
      {"a;b\n7;1,234\n", "line 2, column 2 ('b'): '1,234' is ambiguous"},
      {"a;b\n7;1.234\n", "'1.234' is ambiguous"},
      {"a,b\n7,\"1,234\"\n", "'1,234' is ambiguous"},
      {"a;b\n1,5;2.5\n", "'2.5' does not fit the table's decimal mark"},
      {"0,1,2\n0.5,1.5,2.5\n", "set `header`"},
      {"2019,2020\n5,7\n", "set `header`"},
      {",a\n7,1\n3,2\n", "an index or data"},
      {"a,b\n1,2\n3,4\n,6\n", "line 4: ',6' looks like totals"},
      {"a,b\n", "no row of numbers"},
      {"# nothing\n", "no row of numbers"},
      {"", "empty"},
      {{"\xFF\xFE"
        "1\0",
        4},
       "UTF-16"},
      {{"1\0,\0", 4}, "UTF-16"},
      {"PK\3\4", "spreadsheet"}};
  for (const auto& refused : cases) {
    INFO(refused.first);
    CHECK_ERROR(IoError, refused.second, load(refused.first));
  }
  CHECK_ERROR(IoError, "looks like totals", load("k,v\na,1\nb,2\nTotal:,3\n", {{"v"}}));
  CHECK_ERROR(IoError, "or a note", load("k,v\na,1\nSource: a survey,\n", {{"v"}}));
  CHECK_ERROR(IoError, "never closed", load("k,v\n\"a,1\n\"b,2\nc,3\n", {{1}}));
}

TEST_CASE("a first row of years is refused in any order and at any step") {
  for (const std::string text :
       {"country,2000,2005\nFR,0.5,0.7\nDE,0.1,0.2\n", "country,2020,1990\nFR,61,58\n",
        "country;2000;2005\nFR;1950,5;2010,25\n", "n,2000,2005\na,1900,5\nb,7,9\nc,3,4\n",
        "country,2000\nFR,0.5\n", "name,0,1\na,0.5,1.5\n"}) {
    INFO(text);
    CHECK_ERROR(IoError, "set `header`", load(text, {{1}}));
    CHECK(load(text, with(&Options::header, true, {{1}})).dim(0) + 1 ==
          load(text, with(&Options::header, false, {{1}})).dim(0));
  }
  CHECK_VALUES(load("Ann,1990,2005\nBo,1985,2001\n", {{1, 2}}), {1990, 2005, 1985, 2001});
  CHECK_VALUES(load("Ann,2000\nBo,3500\n", {{1}}), {2000, 3500});
  CHECK_VALUES(load("2000,5\n0.5,0.25\n"), {2000, 5, 0.5, 0.25});
  CHECK_VALUES(load("2000\n1999.5\n"), {2000, 1999.5});
}

TEST_CASE("a word for totals marks a footer if it opens the row, or if the row holds the sums") {
  const std::string head = "id,rating,score\n1,good,4.5\n2,poor,1.5\n";
  for (const std::string word : {"average", "Total", "mean", "SUM"}) {
    INFO(word);
    const auto with_row = [&](const char* before, const char* after) {
      return std::string(head).append(before).append(word).append(after);
    };
    CHECK_VALUES(load(with_row("3,", ",3\n"), {{0, 2}}), {1, 4.5, 2, 1.5, 3, 3});
    CHECK_VALUES(load("1,good\n2," + word + "\n", {{0}}), {1, 2});
    CHECK_ERROR(IoError, "looks like totals", load(with_row("", ",,3\n"), {{2}}));
    CHECK_ERROR(IoError, "looks like totals", load(with_row(",", ",3\n"), {{2}}));
    CHECK_ERROR(IoError, "looks like totals", load(with_row("all,", ",6\n"), {{2}}));
  }
}

TEST_CASE("thousands of columns are chosen by name") {
  std::string names, row;
  std::vector<double> expected;
  Options options;
  for (int column = 0; column < 20'000; ++column) {
    names += "c" + std::to_string(column) + ",";
    row += std::to_string(column) + ",";
    expected.push_back(19'999 - column);
    options.columns.emplace_back("C" + std::to_string(19'999 - column));
  }
  CHECK_VALUES(load(names + "\n" + row, options), expected);
}

TEST_CASE("options settle what the file does not") {
  CHECK_VALUES(load("a;b\n7;1,234\n", with(&Options::decimal, ',')), {7, 1.234});
  CHECK_VALUES(load("a;b\n7;1,234\n", with(&Options::decimal, '.')), {7, 1234});
  CHECK_VALUES(load("0,1\n0.5,1.5\n", with(&Options::header, true)), {0.5, 1.5});
  CHECK_VALUES(load("0,1\n0.5,1.5\n", with(&Options::header, false)), {0, 1, 0.5, 1.5});
  CHECK_ERROR(IoError, "line 1, column 1", load("a,b\n1,2\n", with(&Options::header, false)));
  CHECK_VALUES(load("2024\n1,2\n", with(&Options::skip_lines, 1)), {1, 2});
  CHECK_VALUES(load_columns("t,x\ns,m\n1,2\n", with(&Options::skip_after_header, 1)).at("x"), {2});
  CHECK_VALUES(load("1,2\nTotal,2\nBy me\n,\n# end\n", with(&Options::skip_footer, 2)), {1, 2});
  CHECK_VALUES(load("a,1\ntotal,3\n", with(&Options::skip_footer, 0, {{1}})), {1, 3});
  CHECK_VALUES(load("% 7\n1\n", with(&Options::comment, "%")), {1});
  CHECK_VALUES(load("#a,1\nb,2\n", with(&Options::comment, "", {{1}})), {1, 2});
  CHECK_VALUES(load("1.2\n", with(&Options::delimiter, '.')), {1, 2});
  CHECK_ERROR(ValueError, "decimal", load("1", with(&Options::decimal, ';')));
  CHECK_ERROR(ValueError, "skip", load("1", with(&Options::skip_lines, -1)));

  std::string wide = "1";
  for (int column = 0; column < 2000; ++column) wide += ",7";
  CHECK_ERROR(IoError, "limit",
              load(wide + std::string(2000, '\n'), with(&Options::keep_empty_rows, true)));
}

}  // namespace
}  // namespace xtape::testing

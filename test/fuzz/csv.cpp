// Tables. The first two bytes choose the options.
#include "target.hpp"
#include "xtape/io.hpp"

void xtape::fuzz::parse(std::string_view input) {
  if (input.size() < 2) return;
  const auto bit = [&](int index) { return ((input[index / 8] >> (index % 8)) & 1) != 0; };
  io::CsvOptions options;
  if (bit(0)) options.delimiter = bit(1) ? ' ' : ';';
  if (bit(2)) options.decimal = bit(1) ? ',' : '.';
  if (bit(3)) options.header = bit(4);
  if (bit(5)) options.keep_empty_rows = bit(4);
  if (bit(6)) options.skip_lines = 1;
  if (bit(7)) options.skip_after_header = 2;
  if (bit(8)) options.skip_footer = bit(4) ? 2 : 0;
  if (bit(9)) options.columns.emplace_back(1);
  if (bit(10)) options.columns.emplace_back("a");
  if (bit(11)) options.missing = {"-9", "x"};
  if (bit(12)) options.comment = bit(1) ? "//" : "";
  const std::string path = as_file(input.substr(2));
  if (bit(13)) {
    io::load_csv_columns(path, options);
  } else {
    io::load_csv(path, options);
  }
}

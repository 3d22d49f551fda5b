// The command line that the training examples share.
#pragma once

#include <charconv>
#include <exception>
#include <iostream>
#include <stdexcept>
#include <string>

namespace examples {

struct Arguments {
  std::string data;        // generated, if empty
  std::string checkpoint;  // resumed from if it exists, and saved after each epoch
  std::string logdir;      // for TensorBoard
  int epochs = 0;          // 0 leaves it to the example

  int epochs_or(int usual) const { return epochs > 0 ? epochs : usual; }
};

inline int parse_count(const std::string& option, const std::string& text) {
  int count = 0;
  const char* const end = text.data() + text.size();
  if (std::from_chars(text.data(), end, count).ptr != end || count < 1) {
    throw std::invalid_argument(option + " takes a positive whole number, not '" + text + "'");
  }
  return count;
}

// Parses the command line and calls `train`. An exception becomes a message and exit status 1.
inline int run(int argc, char** argv, const char* data_name, void (*train)(const Arguments&)) {
  const std::string usage = std::string("usage: ") + argv[0] + " [" + data_name +
                            "] [--epochs N] [--checkpoint FILE] [--logdir FOLDER]";
  try {
    Arguments arguments;
    for (int i = 1; i < argc; ++i) {
      const std::string word = argv[i];
      const bool has_value = i + 1 < argc;
      if (word == "--help" || word == "-h") {
        std::cout << usage << '\n';
        return 0;
      }
      if (word == "--epochs" && has_value) {
        arguments.epochs = parse_count(word, argv[++i]);
      } else if (word == "--checkpoint" && has_value) {
        arguments.checkpoint = argv[++i];
      } else if (word == "--logdir" && has_value) {
        arguments.logdir = argv[++i];
      } else if (word[0] != '-' && arguments.data.empty()) {
        arguments.data = word;
      } else {
        throw std::invalid_argument(("cannot use '" + word).append("' here\n").append(usage));
      }
    }
    train(arguments);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

}  // namespace examples

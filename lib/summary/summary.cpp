#include "xtape/summary.hpp"

#include <map>

#include "core/check.hpp"
#include "core/handle.hpp"
#include "core/per_thread.hpp"
#include "core/scope.hpp"
#include "core/storage.hpp"
#include "dispatch/state.hpp"
#include "summary/encode.hpp"
#include "summary/event_file.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/reduction.hpp"

namespace xtape::summary {

using namespace detail;

namespace {

// The encoded values that await `merge_all`, by tag.
struct Pending {
  std::map<std::string, std::string> values;
};

std::map<std::string, std::string>& pending() { return PerThread<Pending>::get().values; }

std::string qualified(const char* function, const std::string& tag) {
  if (tag.empty()) fail<ValueError>(function, "expected a tag, got an empty string");
  return scope_prefix() + tag;
}

// Hands `take` the encoded value, now or as an effect of a compiled function.
template <class Take>
void encode_for(const char* function, const std::string& name, decltype(encode_scalar)* encode,
                const Tensor& value, const Take& take) {
  if (is_replaying()) return;
  if (is_tracing()) {
    // What is wrong with it must be found before any effect is performed: its values by a guard.
    check_defined(function, value);
    const bool is_refused = encode == encode_histogram && is_float(value.dtype()) &&
                            !static_cast<bool>(reduce_all(is_finite(value)));
    encode(function, name,
           is_refused ? value : allocate_zeros(function, value.dtype(), value.shape()));
    const auto perform = [=](const Tensors& given) { take(encode(function, name, given[0])); };
    if (defer({"a summary", {value}, {}, perform})) return;
  }
  take(encode(function, name, value));
}

void log(const char* function, const std::string& tag, decltype(encode_scalar) encode,
         const Tensor& value) {
  const std::string name = qualified(function, tag);
  encode_for(function, name, encode, value,
             [name](std::string bytes) { pending().insert_or_assign(name, std::move(bytes)); });
}

void write(const std::unique_ptr<EventFile>& file, const char* function, const std::string& tag,
           decltype(encode_scalar) encode, const Operand& operand, std::int64_t step) {
  Tensor value;
  if (const Scalar* number = operand.number()) {
    value = scalar_tensor(function, *number, number->dtype());
  } else {
    const NoGrad unrecorded;
    value = operand.variable() != nullptr ? operand.variable()->value() : *operand.tensor();
  }
  EventFile& target = held(function, file, "Writer");
  if (is_tracing()) target.lifetime().assume_alive("a Writer was replaced");
  encode_for(function, qualified(function, tag), encode, value,
             [&target, function, step](const std::string& bytes) {
               target.write(function, EventFile::Content::summary, bytes, step);
             });
}

}  // namespace

void scalar(const std::string& tag, const Tensor& value) {
  log("scalar", tag, encode_scalar, value);
}

void histogram(const std::string& tag, const Tensor& values) {
  log("histogram", tag, encode_histogram, values);
}

Summary merge_all() {
  untraceable("it merges summaries");
  Summary merged;
  if (is_replaying()) return merged;
  for (const auto& entry : pending()) merged.encoded_ += entry.second;
  pending().clear();
  return merged;
}

Writer::Writer(const std::string& logdir) : file_(std::make_unique<EventFile>(logdir)) {
  untraceable("it makes a Writer");
}
Writer::Writer(Writer&& other) noexcept = default;
Writer& Writer::operator=(Writer&& other) noexcept = default;
Writer::~Writer() = default;

void Writer::add_summary(const Summary& summary, std::int64_t step) {
  untraceable("it writes merged summaries");
  EventFile& file = held("add_summary", file_, "Writer");
  if (is_replaying() || summary.empty()) return;
  file.write("add_summary", EventFile::Content::summary, summary.encoded_, step);
}

void Writer::add_scalar(const std::string& tag, const Operand& value, std::int64_t step) {
  write(file_, "add_scalar", tag, encode_scalar, value, step);
}

void Writer::add_histogram(const std::string& tag, const Operand& values, std::int64_t step) {
  write(file_, "add_histogram", tag, encode_histogram, values, step);
}

void Writer::add_image(const std::string& tag, const Operand& image, std::int64_t step) {
  write(file_, "add_image", tag, encode_image, image, step);
}

void Writer::add_text(const std::string& tag, const std::string& text, std::int64_t step) {
  untraceable("it writes a text summary");
  if (is_replaying()) return;
  held("add_text", file_, "Writer")
      .write("add_text", EventFile::Content::summary, encode_text(qualified("add_text", tag), text),
             step);
}

void Writer::add_graph(const GradientTape& tape) {
  untraceable("it writes a graph");
  if (is_replaying()) return;
  held("add_graph", file_, "Writer")
      .write("add_graph", EventFile::Content::graph, encode_graph("add_graph", tape), 0);
}

void Writer::flush() {
  untraceable("it flushes a Writer");
  held("flush", file_, "Writer").sync();
}

const std::string& Writer::path() const { return held("path", file_, "Writer").path(); }

}  // namespace xtape::summary

// Files laid out byte by byte, without xtape. The tests read them, and the fuzzers start from them.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

namespace xtape::testing {

using Bytes = std::string;

/// The values' little-endian bytes.
template <class T>
Bytes raw(std::initializer_list<T> values) {
  return {reinterpret_cast<const char*>(values.begin()), values.size() * sizeof(T)};
}

/// The values' big-endian bytes.
template <class T>
Bytes swapped(std::initializer_list<T> values) {
  Bytes bytes;
  for (const T value : values) {
    const Bytes little = raw({value});
    bytes.append(little.rbegin(), little.rend());
  }
  return bytes;
}

inline Bytes u16(std::size_t value) { return raw({static_cast<std::uint16_t>(value)}); }
inline Bytes u32(std::size_t value) { return raw({static_cast<std::uint32_t>(value)}); }

inline Bytes npy_with_header(const std::string& header, const Bytes& data, char version = 1) {
  return Bytes("\x93NUMPY") + version + '\0' +
         (version == 1 ? u16(header.size()) : u32(header.size())) + header + data;
}

inline Bytes npy(const std::string& descr, const std::string& shape, const Bytes& data) {
  return npy_with_header(
      "{'descr': '" + descr + "', 'fortran_order': False, 'shape': " + shape + ", }\n", data);
}

inline Bytes safetensors(const std::string& json, const Bytes& data) {
  return raw<std::uint64_t>({json.size()}) + json + data;
}

inline Bytes idx(char type, std::initializer_list<std::uint32_t> dims, const Bytes& data) {
  return Bytes{0, 0, type, static_cast<char>(dims.size())} + swapped(dims) + data;
}

inline Bytes crc32(const Bytes& bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<std::uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0xEDB88320);
  }
  return u32(~crc);
}

/// One block that deflate left as it was.
inline Bytes deflated(const Bytes& data) {
  return '\1' + u16(data.size()) + u16(~data.size()) + data;
}

inline Bytes gzip(const Bytes& data) {
  return "\x1F\x8B\x08" + Bytes(7, '\0') + deflated(data) + crc32(data) + u32(data.size());
}

inline Bytes zip(const std::vector<std::pair<std::string, Bytes>>& members, bool deflate = false) {
  Bytes body, directory;
  for (const auto& [name, data] : members) {
    const Bytes stored = deflate ? deflated(data) : data;
    const Bytes common = u16(20) + u16(0) + u16(deflate ? 8 : 0) + u32(0) + crc32(data) +
                         u32(stored.size()) + u32(data.size()) + u16(name.size()) + u16(0);
    directory.append("PK\1\2" + u16(20)).append(common + Bytes(10, '\0'));
    directory.append(u32(body.size()) + name);
    body.append("PK\3\4" + common).append(name + stored);
  }
  return body + directory + "PK\5\6" + u32(0) + u16(members.size()) + u16(members.size()) +
         u32(directory.size()) + u32(body.size()) + u16(0);
}

inline Bytes varint(std::uint64_t value) {
  Bytes bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

/// A protocol buffer's field that holds an integer.
inline Bytes number(std::uint64_t tag, std::int64_t value) {
  return varint(tag << 3) + varint(static_cast<std::uint64_t>(value));
}

/// A protocol buffer's field that holds a string, a message or packed numbers.
inline Bytes field(std::uint64_t tag, const Bytes& value) {
  return varint(tag << 3 | 2) + varint(value.size()) + value;
}

inline Bytes binary_attr(const std::string& key, const Bytes& value) {
  return field(5, field(1, key) + field(2, value));
}

inline Bytes binary_node(const std::string& name, const std::string& op, const Bytes& rest) {
  return field(1, field(1, name) + field(2, op) + rest);
}

/// y = squeeze(x * [2, -1, -1]), where x is float32 [-1, 3].
inline Bytes binary_graph() {
  const Bytes three = field(2, number(1, 3));
  return binary_node("y", "Squeeze",
                     field(3, "scaled:0") + field(3, "^axes") +
                         binary_attr("squeeze_dims", field(1, field(3, varint(0))))) +
         binary_node("scaled", "Mul", field(3, "x") + field(3, "w") + field(4, "/cpu:0")) +
         binary_node("x", "Placeholder",
                     binary_attr("dtype", number(6, 1)) +
                         binary_attr("shape", field(7, field(2, number(1, -1)) + three))) +
         binary_node(
             "w", "Const",
             binary_attr("value", field(8, number(1, 1) + field(2, three) + field(5, raw({2.0F})) +
                                               '\x2D' + raw({-1.0F})))) +
         binary_node("axes", "Const",
                     binary_attr("value", field(8, number(1, 3) + field(2, three) +
                                                       field(4, raw({1, 2, 3}))))) +
         field(4, number(1, 2000));
}

/// The same graph, in the many spellings of the text form.
inline Bytes text_graph() {
  return R"(# A comment.
node { name: "y" op: 'Squ' "eeze" input: ["scaled:0", "^axes"]
       attr { key: "squeeze_dims" value { list { i: [0x0] } } } }
node: < name: "scaled", op: "Mul"; input: "\x78" input: "\167" device: "/cpu:0"
        attr { key: "_class" value { list { s: "a\n" f: -inf b: true type: DT_HALF_REF } } } >
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: -1 } dim { size: 3 } } } } }
node { name: "w" op: "Const" attr { key: "value" value { tensor {
       dtype: 1 tensor_shape { dim { size: 3 } } float_val: [2.0f, -1e+00] } } } }
node { name: "axes" op: "Const" attr { key: "value" value { tensor { dtype: DT_INT16
       tensor_shape { dim { size: 2 } } tensor_content: "\001\000\'\200" } } } }
library { function { signature { name: "unused" } ret { key: "a" value: "b" } } }
versions { producer: 2000 }
)";
}

struct Sample {
  std::string parser;  // the name of its fuzz target
  Bytes bytes;
};

/// The values 5 and 7 in a matrix of 2 by 2, with the arrays of each of SciPy's formats.
inline Bytes sparse_npz(const std::string& format,
                        const Bytes& indices = raw<std::int32_t>({1, 0})) {
  const char* shape = format == "bsr" ? "(2, 1, 1)" : format == "dia" ? "(1, 2)" : "(2,)";
  return zip({{"format.npy", npy("|S3", "()", format)},
              {"shape.npy", npy("<i8", "(2,)", raw<std::int64_t>({2, 2}))},
              {"data.npy", npy("<f4", shape, raw({5.0F, 7.0F}))},
              {"indptr.npy", npy("<i4", "(3,)", raw<std::int32_t>({0, 1, 2}))},
              {"indices.npy", npy("<i4", "(2,)", indices)},
              {"row.npy", npy("<i4", "(2,)", indices)},
              {"col.npy", npy("<i4", "(2,)", raw<std::int32_t>({1, 1}))},
              {"offsets.npy", npy("<i4", "(1,)", raw<std::int32_t>({1}))}});
}

/// Small valid files of every format.
inline std::vector<Sample> valid_samples() {
  const Bytes matrix = npy("<f4", "(2, 2)", raw({1.0F, 2.0F, 3.0F, 4.0F}));
  const Bytes fortran =
      npy_with_header("{'shape': (2L, 1L), 'fortran_order': True, 'descr': '>u2'}",
                      swapped<std::uint16_t>({1, 2}), 2);
  const Bytes images = idx(11, {2, 1, 2}, swapped<std::int16_t>({1, -2, 3, 4}));
  return {{"numpy", matrix},
          {"numpy", fortran},
          {"numpy", zip({{"a.npy", matrix}, {"b.npy", fortran}})},
          {"numpy", zip({{"a.npy", npy("|b1", "(2,)", "\1\2")}}, true)},
          {"safetensors",
           safetensors(
               R"({"__metadata__":{"k":"\u00e9"},"a":{"dtype":"U32","shape":[1,2],)"
               R"("data_offsets":[2,10]},"b":{"dtype":"BF16","shape":[],"data_offsets":[0,2]}})",
               "0123456789")},
          {"idx", images},
          {"idx", gzip(images)},
          {"csv", "# note\nTitle\n\na,b,\"c \"\"d\"\"\"\n(m),(s),\n1,\"1,234.5\",NA\n-2e3,5%,7\n"},
          {"csv", "sep=;\r\nRate;100\r\n;;\r\n;a;b;\r\n0;1,5;\u22122.000,25;\r\n1;;3;\r\n"},
          {"csv", "\"a\" \"b\"\n\"1\" 0.5 1\n\"2\" inf #N/A\n"},
          {"matrix_market",
           "%%MatrixMarket matrix coordinate real symmetric\n% a\n2 2 2\n1 1 4\n2 1 -1D0\n"},
          {"matrix_market",
           "%%MatrixMarket matrix array complex hermitian\r\n2 2\r\n1 0\r\n2 3\r\n4 0\r\n"},
          {"sparse_npz", sparse_npz("csc")},
          {"sparse_npz", sparse_npz("bsr")},
          {"sparse_npz", sparse_npz("coo")},
          {"sparse_npz", sparse_npz("dia")},
          {"binary_graph", binary_graph()},
          {"text_graph", text_graph()}};
}

}  // namespace xtape::testing

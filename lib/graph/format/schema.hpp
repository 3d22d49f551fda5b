// The parts of TensorFlow's GraphDef that a runner needs: their field numbers, and the DataTypes.
#pragma once

#include <cstdint>
#include <string_view>

namespace xtape::detail::proto {

namespace graph {
enum { node = 1, library = 2, versions = 4 };
}
namespace library {
enum { function = 1 };
}
namespace function {
enum { signature = 1, node_def = 3, ret = 4, control_ret = 6 };
}
namespace signature {
enum { name = 1, input_arg = 2, output_arg = 3 };
}
namespace argument {
enum { name = 1, number_attr = 5, type_list_attr = 6 };
}
namespace func {
enum { name = 1 };
}
namespace versions {
enum { producer = 1 };
}
namespace node {
enum { name = 1, op = 2, input = 3, attr = 5 };
}
namespace entry {
enum { key = 1, value = 2 };
}
namespace attr {
enum {
  list = 1,
  s = 2,
  i = 3,
  f = 4,
  b = 5,
  type = 6,
  shape = 7,
  tensor = 8,
  placeholder = 9,
  func = 10
};
}
namespace shape {
enum { dim = 2, unknown_rank = 3 };
}
namespace dim {
enum { size = 1 };
}
namespace tensor {
enum {
  dtype = 1,
  tensor_shape = 2,
  tensor_content = 4,
  float_val = 5,
  double_val = 6,
  int_val = 7,
  scomplex_val = 9,
  int64_val = 10,
  bool_val = 11,
  dcomplex_val = 12,
  half_val = 13,
  uint32_val = 16,
  uint64_val = 17
};
}

/// Each DataType's name after "DT_", at its number.
inline constexpr std::string_view data_types[] = {
    "INVALID",   "FLOAT",  "DOUBLE",     "INT32", "UINT8",    "INT16",   "INT8",     "STRING",
    "COMPLEX64", "INT64",  "BOOL",       "QINT8", "QUINT8",   "QINT32",  "BFLOAT16", "QINT16",
    "QUINT16",   "UINT16", "COMPLEX128", "HALF",  "RESOURCE", "VARIANT", "UINT32",   "UINT64"};

/// What "_REF" adds to a DataType's number.
inline constexpr std::int64_t reference_offset = 100;

}  // namespace xtape::detail::proto

// npy, npz, safetensors and IDX files, atomic saving, and damaged files of every format.
#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <random>

#include "files/fixture.hpp"
#include "support/full_disk.hpp"
#include "xtape/array.hpp"
#include "xtape/creation.hpp"
#include "xtape/elementwise.hpp"
#include "xtape/graph.hpp"
#include "xtape/io.hpp"
#include "xtape/sparse.hpp"

namespace xtape::testing {
namespace {

/// Each dtype but one, as a view, a scalar and with no elements.
TensorMap every_dtype_but(DType lacking) {
  TensorMap tensors;
  for (int index = 0; index <= static_cast<int>(complex128); ++index) {
    const auto dtype = static_cast<DType>(index);
    if (dtype == lacking) continue;
    const Tensor x = cast(constant({{0.0, 1.5, 2.0}, {3.0, 4.0, 100.0}}), dtype);
    const std::string name = dtype_name(dtype);
    tensors.insert({{name + "/\"view\"\n", transpose(x)},
                    {name + " é", x(1, 2)},
                    {name + ".npy", zeros({0, 3}, dtype)}});
  }
  return tensors;
}

void check_same(const TensorMap& got, const TensorMap& expected) {
  REQUIRE(got.size() == expected.size());
  for (const auto& [name, x] : expected) CHECK(same_bits(got.at(name), x));
}

std::string entry(const std::string& name, const std::string& shape, const std::string& offsets) {
  return '"' + name + R"(":{"dtype":"U8","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
}

int files_in(const std::string& folder) {
  DIR* listing = opendir(folder.c_str());
  int count = -2;  // "." and ".."
  while (readdir(listing) != nullptr) ++count;
  closedir(listing);
  return count;
}

TEST_CASE("every dtype, layout and name comes back from each format") {
  const Folder folder;
  const std::string path = folder.file("saved");
  const TensorMap arrays = every_dtype_but(bfloat16);
  for (const auto& [name, x] : arrays) {
    io::save_npy(path, x);
    CHECK(same_bits(io::load_npy(path), x));
  }
  for (const TensorMap& map : {arrays, TensorMap()}) {
    for (const bool compress : {false, true}) {
      io::save_npz(path, map, {compress});
      check_same(io::load_npz(path), map);
    }
  }
  const io::Metadata metadata = {{"a \"key\"", "line\n\\ü"}, {"shape", ""}};
  io::Metadata read;
  io::save_safetensors(path, every_dtype_but(complex128), metadata);
  check_same(io::load_safetensors(path, read), every_dtype_but(complex128));
  CHECK(read == metadata);
  io::save_safetensors(path, {});
  CHECK(io::load_safetensors(path, read).empty());
  CHECK(read.empty());
}

TEST_CASE("saved files are laid out as their formats ask") {
  const Folder folder;
  const std::string path = folder.file("saved");
  io::save_npy(path, constant({1, 2}));
  std::string header = "{'descr': '<i4', 'fortran_order': False, 'shape': (2,), }";
  header.resize(117, ' ');
  CHECK(contents(path) == npy_with_header(header + '\n', raw({1, 2})));

  io::save_safetensors(path, {{"a", constant(true)}, {"b", constant(1.5)}});
  const Bytes saved = contents(path);
  CHECK(saved.substr(saved.size() - 9) == raw({1.5}) + '\1');
  CHECK(saved.size() % 8 == 1);
}

TEST_CASE("what a format cannot hold is refused, and nothing is written") {
  const Folder folder;
  const std::string path = folder.file("saved");
  CHECK_ERROR(TypeError, "safetensors", io::save_npy(path, zeros({1}, bfloat16)));
  CHECK_ERROR(TypeError, "safetensors", io::save_npz(path, {{"a", zeros({1}, bfloat16)}}));
  CHECK_ERROR(TypeError, "complex128", io::save_safetensors(path, {{"a", zeros({}, complex128)}}));
  CHECK_ERROR(ValueError, "undefined", io::save_npy(path, Tensor()));
  CHECK_ERROR(ValueError, "undefined", io::save_safetensors(path, {{"a", Tensor()}}));
  CHECK_ERROR(ValueError, "reserved", io::save_safetensors(path, {{"__metadata__", zeros({})}}));
  CHECK_ERROR(ValueError, "UTF-8", io::save_safetensors(path, {}, {{"a", "\xFF"}}));
  CHECK_ERROR(ValueError, "UTF-8", io::save_npz(path, {{"\xFF", zeros({})}}));
  CHECK_ERROR(ValueError, "at most", io::save_npz(path, {{std::string(70000, 'a'), zeros({})}}));
  CHECK(files_in(folder.path()) == 0);
}

TEST_CASE("npy: byte orders, Fortran order and unsigned integers") {
  const Folder folder;
  const auto load = [&](const Bytes& bytes) { return io::load_npy(folder.with(bytes)); };
  CHECK_VALUES(load(npy(">f8", "(2,)", swapped({1.5, -2.0}))), {1.5, -2});
  CHECK(load(npy(">c8", "()", swapped({1.0F, 2.0F}))).item<std::complex<float>>() ==
        std::complex<float>(1, 2));
  CHECK_TENSOR(load(npy_with_header("{\"shape\":(2L,3L),'descr':'<i4','fortran_order':True}",
                                    raw({1, 4, 2, 5, 3, 6}), 3)),
               constant({{1, 2, 3}, {4, 5, 6}}));
  CHECK_TENSOR(load(npy(">u2", "(2,)", swapped<std::uint16_t>({1, 65535}))), constant({1, 65535}));
  CHECK_TENSOR(load(npy("<u4", "(2,)", raw({7U, 4000000000U}))), constant({7L, 4000000000L}));
  CHECK(same_bits(load(npy("|b1", "(1,)", "\x7F")), constant(true, boolean, {1})));

  CHECK_ERROR(IoError, "uint64", load(npy("<u8", "()", Bytes(8, '\xFF'))));
  CHECK_ERROR(IoError, "pickled", load(npy("|O", "()", "")));
  CHECK_ERROR(IoError, "strings", load(npy("<U5", "()", "")));
  CHECK_ERROR(IoError, "structured", load(npy_with_header("{'descr': [('a', '<i4')]}", "")));
  CHECK_ERROR(IoError, "lacks", load(npy_with_header("{'descr': '<i4'}", "")));
  CHECK_ERROR(IoError, "truncated", load(npy("<f4", "(1000000000000,)", "1234")));
  CHECK_ERROR(IoError, "spare", load(npy("<f4", "()", "12345")));
  CHECK_ERROR(IoError, "too large", load(npy("<f4", "(0, 4294967296, 4294967296)", "")));
  CHECK_ERROR(IoError, "a dimension", load(npy("<f4", "(-1,)", "")));
  CHECK_ERROR(IoError, "load_npz", load(zip({})));
  CHECK_ERROR(IoError, "No such file", io::load_npy(folder.file("absent")));
  CHECK_ERROR(IoError, "directory", io::load_npy(folder.path()));
}

TEST_CASE("npz: zip64, checksums and false sizes") {
  const Folder folder;
  const auto load = [&](const Bytes& bytes) { return io::load_npz(folder.with(bytes)); };
  const Bytes member = npy("<i4", "(2,)", raw({5, 6})), plain = zip({{"a.npy", member}});
  CHECK_VALUES(load(zip({{"f/", ""}, {"f/a.npy", member}}, true)).at("f/a"), {5, 6});

  const std::size_t start = plain.find("PK\1\2");
  const auto with_entry = [&](const Bytes& directory) {
    return plain.substr(0, start) + directory + "PK\6\6" + Bytes(36, '\0') +
           raw<std::uint64_t>({directory.size(), start}) + "PK\6\7" + u32(0) +
           raw<std::uint64_t>({start + directory.size()}) + u32(1) + "PK\5\6" + Bytes(16, '\xFF') +
           u16(0);
  };
  Bytes record = plain.substr(start, plain.size() - start - 22);
  record.replace(20, 8, 8, '\xFF').replace(30, 2, u16(28)).replace(42, 4, 4, '\xFF');
  record += u16(1) + u16(24) + raw<std::uint64_t>({member.size(), member.size(), 0});
  CHECK_VALUES(load(with_entry(record)).at("a"), {5, 6});
  Bytes repeated;
  for (int copy = 0; copy < 200; ++copy) repeated += plain.substr(start, plain.size() - start - 22);
  CHECK_ERROR(IoError, "overlap", load(with_entry(repeated)));

  CHECK_ERROR(IoError, "checksum", load(Bytes(plain).replace(start - 1, 1, "x")));
  CHECK_ERROR(IoError, "two members", load(zip({{"a.npy", member}, {"a.npy", member}})));
  CHECK_ERROR(IoError, "member 'notes.txt'", load(zip({{"notes.txt", "hello"}})));
  CHECK_ERROR(IoError, "load_npy", load(member));
  Bytes bomb = zip({{"a.npy", member}}, true);
  CHECK_ERROR(IoError, "cannot expand",
              load(bomb.replace(bomb.find("PK\1\2") + 24, 4, u32(1 << 30))));
}

TEST_CASE("safetensors: ranges must fit their shapes and cover the data") {
  const Folder folder;
  const auto load = [&](const std::string& entries, const Bytes& data) {
    return io::load_safetensors(folder.with(safetensors("{" + entries + "}", data)));
  };
  const std::string first = entry("a", "[2]", "[0,2]") + ",";
  CHECK_VALUES(
      load(entry("b", "[]", "[2,3]") + "," + first + R"("__metadata__":null)", "\1\2\3").at("b"),
      {3});
  CHECK_ERROR(IoError, "overlaps", load(first + entry("b", "[2]", "[1,3]"), "123"));
  CHECK_ERROR(IoError, "hole", load(first + entry("b", "[1]", "[3,4]"), "1234"));
  CHECK_ERROR(IoError, "spare", load(first + entry("b", "[1]", "[2,3]"), "1234"));
  CHECK_ERROR(IoError, "two tensors", load(first + entry("a", "[1]", "[2,3]"), "123"));
  CHECK_ERROR(IoError, "takes 3 bytes", load(entry("a", "[3]", "[0,2]"), "12"));
  CHECK_ERROR(IoError, "truncated", load(entry("a", "[999999999999]", "[0,999999999999]"), "1"));
  CHECK_ERROR(IoError, "list of integers", load(entry("a", "[-1]", "[0,0]"), ""));
  CHECK_ERROR(IoError, "F8_E5M2",
              load(R"("a":{"dtype":"F8_E5M2","shape":[],"data_offsets":[0,1]})", "1"));
  CHECK_ERROR(IoError, "not a string", load(R"("__metadata__":{"a":1})", ""));
  CHECK_ERROR(IoError, "nests deeper", load(R"("a":{"b":)" + std::string(100000, '['), ""));
  CHECK_ERROR(IoError, "limit", io::load_safetensors(folder.with("plain text, as it happens")));
}

TEST_CASE("IDX: plain, gzipped, gzipped in parts, and padded") {
  const Folder folder;
  const auto load = [&](const Bytes& bytes) { return io::load_idx(folder.with(bytes)); };
  const Bytes plain = idx(13, {1, 2}, swapped({1.5F, -2.0F}));
  for (const Bytes& bytes : {plain, gzip(plain), gzip(plain.substr(0, 5)) + gzip(plain.substr(5)),
                             gzip(plain) + Bytes(1, 0), gzip(plain) + Bytes(100'000, 0)}) {
    CHECK_TENSOR(load(bytes), constant({1.5, -2.0}, float32, {1, 2}));
  }
  CHECK_ERROR(IoError, "not an IDX file", load("a,b\n1,2\n"));
  CHECK_ERROR(IoError, "truncated", load(gzip(idx(8, {60000, 28, 28}, "1"))));
  CHECK_ERROR(IoError, "spare", load(gzip(plain + "1")));
  CHECK_ERROR(IoError, "corrupt", load(gzip(plain) + Bytes(9, 0) + "garbage"));
  CHECK_ERROR(IoError, "corrupt", load(gzip(plain).replace(28, 1, "x")));
  CHECK_ERROR(IoError, "rank", load(Bytes{0, 0, 8, 33} + Bytes(33 * 4, '\0')));
}

TEST_CASE("a full disk leaves the old file whole, and no other") {
  const Folder folder;
  const std::string path = folder.with("the old file");
  // The first fails only as its buffer is flushed.
  for (const Tensor& x : {sin(range(1050.0F)), sin(range(100000.0F))}) {
    const std::function<void()> saves[] = {[&] { io::save_npy(path, x); },
                                           [&] {
                                             io::save_npz(path, {{"x", x}});
                                           },
                                           [&] {
                                             io::save_npz(path, {{"x", x}, {"y", x}}, {true});
                                           },
                                           [&] {
                                             io::save_safetensors(path, {{"x", x}});
                                           }};
    for (const auto& save : saves) {
      CHECK_ERROR(IoError, "cannot write", (FullDisk(), save()));
      CHECK(contents(path) == "the old file");
      CHECK(files_in(folder.path()) == 1);
    }
  }
}

TEST_CASE("saving keeps links and permissions, and replaces only regular files") {
  const Folder folder;
  const std::string target = folder.with("old"), link = folder.file("link");
  REQUIRE(chmod(target.c_str(), 0640) == 0);
  REQUIRE(symlink("input", link.c_str()) == 0);
  io::save_npy(link, constant(3));
  CHECK_VALUES(io::load_npy(target), {3});
  struct stat status = {};
  stat(target.c_str(), &status);
  CHECK((status.st_mode & 0777) == 0640);

  REQUIRE(mkfifo(folder.file("pipe").c_str(), 0600) == 0);
  CHECK_ERROR(IoError, "regular file", io::save_npy(folder.file("pipe"), constant(3)));
  CHECK_ERROR(IoError, "No such file", io::save_npy(folder.file("no/x.npy"), constant(3)));
}

TEST_CASE("a file that is cut or altered loads or is an IoError") {
  const Folder folder;
  std::mt19937 random(7);
  for (const Sample& sample : valid_samples()) {
    const std::string& parser = sample.parser;
    const Bytes& valid = sample.bytes;
    const auto refusal = [&](const Bytes& bytes) {
      const std::string path = folder.with(bytes);
      return message_of<IoError>([&] {
        if (parser == "numpy" && valid[0] == 'P') io::load_npz(path);
        if (parser == "numpy" && valid[0] != 'P') io::load_npy(path);
        if (parser == "safetensors") io::load_safetensors(path);
        if (parser == "idx") io::load_idx(path);
        if (parser == "matrix_market") sparse::load_matrix_market(path);
        if (parser == "sparse_npz") sparse::load_npz(path);
        if (parser == "csv") io::load_csv(path);
        if (parser == "binary_graph" || parser == "text_graph") Graph::load(path);
      });
    };
    INFO(parser);
    CHECK(refusal(valid) == "nothing was thrown");
    // A table or a graph that is cut between two of its records is still one.
    const bool knows_its_size = parser == "numpy" || parser == "safetensors" || parser == "idx";
    for (std::size_t size = 0; size < valid.size(); ++size) {
      const std::string message = refusal(valid.substr(0, size));
      INFO(size << ": " << message);
      if (knows_its_size) CHECK(message.find("truncated") != std::string::npos);
    }
    for (int round = 0; round < 200; ++round) {
      Bytes altered = valid;
      for (int change = 0; change <= round % 3; ++change) {
        const char byte =
            round % 2 == 0 ? valid[random() % valid.size()] : static_cast<char>(random());
        altered[random() % valid.size()] = byte;
      }
      CHECK_NOTHROW(refusal(altered));
    }
  }
}

}  // namespace
}  // namespace xtape::testing

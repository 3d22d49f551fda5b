// Sparse matrices in Matrix Market files and SciPy's archives.
#include "files/fixture.hpp"
#include "sparse/samples.hpp"
#include "xtape/io.hpp"

using namespace xtape;
using namespace xtape::testing;
using sparse::Matrix;

namespace {

Tensor read(const std::string& text) {
  return sparse::load_matrix_market(Folder().with(text)).to_dense();
}

const std::string banner = "%%MatrixMarket matrix ", general = banner + "coordinate real general\n";

}  // namespace

TEST_CASE("Matrix Market's layouts, fields and symmetries load") {
  CHECK_VALUES(read(general + "2 3 3\n2 3 -1.5\n1 1 2\n2 3 1e1\n"), {2, 0, 0, 0, 0, 8.5});
  CHECK_VALUES(read(banner + "coordinate pattern symmetric\n2 2 2\n1 1\n2 1\n"), {1, 1, 1, 0});
  CHECK_VALUES(read(banner + "coordinate integer skew-symmetric\n2 2 1\n2 1 3\n"), {0, -3, 3, 0});
  CHECK_VALUES(imag(read(banner + "coordinate complex hermitian\n2 2 1\n1 2 1 4\n")),
               {0, 4, -4, 0});
  CHECK_VALUES(read(banner + "array real general\n2 2\n1\n2\n0\n4\n"), {1, 0, 2, 4});
  CHECK_VALUES(read(banner + "array real symmetric\n2 2\n1\n2\n3\n"), {1, 2, 2, 3});
  CHECK_VALUES(read(banner + "array real skew-symmetric\n2 2\n2\n"), {0, -2, 2, 0});
  CHECK(read(general + "0 4 0\n").shape() == Shape{0, 4});
}

TEST_CASE("a Matrix Market file loads as people save and type it") {
  CHECK_VALUES(read("\xEF\xBB\xBF\r\n%%matrixmarket MATRIX Coordinate Real General \r\n%\r\n\r\n"
                    " 1\t2  2\r\n1 1 +1.5D+01 % first\r\n\r\n% more\r1 2 .5"),
               {15, 0.5});
}

TEST_CASE("a malformed or cut Matrix Market file is a named error") {
  CHECK_ERROR(IoError, "line 1: expected %%MatrixMarket", read("1 1 1\n1 1 1\n"));
  CHECK_ERROR(IoError, "got 'quaternion'", read(banner + "coordinate quaternion general\n"));
  CHECK_ERROR(IoError, "truncated: it has 1 of 2", read(general + "2 2 2\n1 1 1\n"));
  CHECK_ERROR(IoError, "line 3: expected a value; the file is truncated",
              read(general + "2 2 1\n1 1"));
  CHECK_ERROR(IoError, "truncated in '2.50'",
              read(general + "2 2 3\n1 1 1.000e+00\n1 2 3.000e+00\n2 2 2.50"));
  CHECK_ERROR(IoError, "line 4: there are more", read(general + "2 2 1\n1 1 1\n2 2 1\n"));
  CHECK_ERROR(IoError, "count from 1", read(general + "2 2 1\n0 1 1\n"));
  CHECK_ERROR(IoError, "column 3 is out of range", read(general + "2 2 1\n1 3 1\n"));
  CHECK_ERROR(IoError, "got '1,5'", read(general + "2 2 1\n1 1 1,5\n"));
  CHECK_ERROR(IoError, "expected the line to end", read(general + "2 2 1\n1 1 1 2\n"));
  CHECK_ERROR(IoError, "rows and columns", read(general + "3000000000 2 0\n"));
  CHECK_ERROR(IoError, "in both",
              read(banner + "coordinate real symmetric\n2 2 2\n1 2 1\n2 1 1\n"));
  CHECK_ERROR(IoError, "square", read(banner + "coordinate real symmetric\n3 2 1\n3 1 1\n"));
  CHECK_ERROR(IoError, "breaks the symmetry",
              read(banner + "coordinate real skew-symmetric\n1 1 1\n1 1 1\n"));
}

TEST_CASE("each of SciPy's formats loads") {
  const Folder folder;
  const auto load = [&](const Bytes& bytes) {
    return sparse::load_npz(folder.with(bytes)).to_dense();
  };
  CHECK_VALUES(load(sparse_npz("csr")), {0, 5, 7, 0});
  CHECK_VALUES(load(sparse_npz("bsr")), {0, 5, 7, 0});
  CHECK_VALUES(load(sparse_npz("csc")), {0, 7, 5, 0});
  CHECK_VALUES(load(sparse_npz("coo")), {0, 7, 0, 5});
  CHECK_VALUES(load(sparse_npz("dia")), {0, 7, 0, 0});
  CHECK_ERROR(IoError, "got 'lil'", load(sparse_npz("lil")));
  CHECK_ERROR(IoError, "out of range", load(sparse_npz("csr", raw<std::int32_t>({2, 0}))));
  CHECK_ERROR(IoError, "out of range", load(sparse_npz("coo", raw<std::int32_t>({-1, 0}))));
  CHECK_ERROR(IoError, "truncated", load(sparse_npz("csr").substr(0, 300)));
  io::save_npz(folder.file("dense"), {{"data", ones({2})}});
  CHECK_ERROR(IoError, "use io::load_npz", sparse::load_npz(folder.file("dense")));
}

TEST_CASE("a saved sparse matrix reads back exactly") {
  const Folder folder;
  const Matrix pattern = grid_differences(40);
  const Tensor parts = random::normal({2, pattern.values().size()}, float64);
  for (const Tensor& values : {where(parts[0] > 1, 0, parts[0] * 1e-310), cast(parts[0], float32),
                               complex(parts[0], parts[1])}) {
    save_matrix_market(folder.file("a.mtx"), pattern.with_values(values));
    save_npz(folder.file("a.npz"), pattern.with_values(values));
    const Matrix text = sparse::load_matrix_market(folder.file("a.mtx"));
    const Matrix archive = sparse::load_npz(folder.file("a.npz"));
    CHECK(same_bits(cast(text.values(), values.dtype()), values));
    CHECK(same_bits(archive.values(), values));
    for (const Matrix& a : {text, archive}) {
      CHECK(a.shape() == pattern.shape());
      CHECK_TENSOR(stack({a.rows(), a.columns()}), stack({pattern.rows(), pattern.columns()}));
    }
  }
  CHECK_ERROR(IoError, "save_matrix_market",
              (save_matrix_market(folder.file("no/a.mtx"), pattern), 0));
}

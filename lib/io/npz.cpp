// npz: a zip archive with a member NAME.npy for each array.
#include <unzip.h>
#include <zip.h>

#include <algorithm>
#include <memory>

#include "core/storage.hpp"
#include "io/fault.hpp"
#include "io/file.hpp"
#include "io/json.hpp"
#include "io/npy.hpp"
#include "xtape/io.hpp"

namespace xtape::detail {
namespace {

constexpr std::string_view suffix = ".npy";
constexpr std::size_t longest_name = 0xFFFF - suffix.size();
constexpr std::uint64_t largest_transfer = 1U << 30;  // minizip counts bytes in an int

/// Lets minizip use a stream that stays ours.
zlib_filefunc64_def lend(std::FILE* stream) {
  zlib_filefunc64_def functions;
  fill_fopen64_filefunc(&functions);
  functions.opaque = stream;
  functions.zopen64_file = [](voidpf opaque, const void*, int) { return opaque; };
  functions.zclose_file = [](voidpf, voidpf) { return 0; };
  return functions;
}

class ArchiveReader {
 public:
  explicit ArchiveReader(const InputFile& file) : unclaimed_(file.size()) {
    zlib_filefunc64_def functions = lend(file.stream());
    archive_ = unzOpen2_64("", &functions);
    if (archive_ != nullptr) return;
    const std::string opening = file.opening(2);
    if (opening == "\x93N") refuse("it is an npy file, not an archive; use load_npy");
    refuse(starts_with("PK", opening) ? "the archive is truncated or corrupt: it has no directory"
                                      : "not an npz file, which is a zip archive");
  }
  ArchiveReader(const ArchiveReader&) = delete;
  ArchiveReader& operator=(const ArchiveReader&) = delete;
  ~ArchiveReader() { unzClose(archive_); }

  TensorMap read_all() {
    unz_global_info64 directory;
    check(unzGetGlobalInfo64(archive_, &directory));
    TensorMap arrays;
    for (ZPOS64_T index = 0; index < directory.number_entry; ++index) {
      check(index == 0 ? unzGoToFirstFile(archive_) : unzGoToNextFile(archive_));
      unz_file_info64 member;
      check(unzGetCurrentFileInfo64(archive_, &member, nullptr, 0, nullptr, 0, nullptr, 0));
      std::string name(member.size_filename, '\0');
      check(unzGetCurrentFileInfo64(archive_, nullptr, name.data(), name.size(), nullptr, 0,
                                    nullptr, 0));
      if (!name.empty() && name.back() == '/' && member.uncompressed_size == 0) continue;
      Tensor x = naming_part("member", name, [&] { return read_member(member); });
      const std::size_t stem = name.size() - std::min(name.size(), suffix.size());
      if (name.compare(stem, suffix.size(), suffix) == 0) name.resize(stem);
      if (!arrays.emplace(name, std::move(x)).second)
        refuse("two members are named ", excerpt(name));
    }
    return arrays;
  }

 private:
  static void check(int status) {
    if (status == UNZ_CRCERROR) refuse("the archive is corrupt: a checksum does not match");
    if (status < 0) refuse("the archive is truncated or corrupt");
  }

  Tensor read_member(const unz_file_info64& member) {
    const bool is_deflated = member.compression_method == Z_DEFLATED;
    if ((member.flag & 1) != 0) refuse("it is encrypted");
    if (!is_deflated && member.compression_method != 0) {
      refuse("compression method ", member.compression_method, " is neither stored nor deflated");
    }
    // Members that share their bytes would expand without limit.
    if (member.compressed_size > unclaimed_) refuse("it is truncated, or overlaps another");
    unclaimed_ -= member.compressed_size;
    if (member.uncompressed_size / (is_deflated ? greatest_deflate_ratio : 1) >
        member.compressed_size) {
      refuse(member.compressed_size, " bytes cannot expand to ", member.uncompressed_size);
    }
    check(unzOpenCurrentFile(archive_));
    Tensor x = read_npy([&](void* to, std::uint64_t count) { read(static_cast<char*>(to), count); },
                        member.uncompressed_size);
    check(unzCloseCurrentFile(archive_));
    return x;
  }

  void read(char* to, std::uint64_t count) {
    for (std::uint64_t done = 0; done < count;) {
      const auto wanted = static_cast<unsigned>(std::min(count - done, largest_transfer));
      const int got = unzReadCurrentFile(archive_, to + done, wanted);
      check(got == 0 ? UNZ_BADZIPFILE : got);
      done += static_cast<std::uint64_t>(got);
    }
  }

  unzFile archive_;
  std::uint64_t unclaimed_;
};

class ArchiveWriter {
 public:
  explicit ArchiveWriter(const AtomicFile& file) {
    zlib_filefunc64_def functions = lend(file.stream());
    archive_ = zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &functions);
    if (archive_ == nullptr) throw std::bad_alloc();
  }
  ArchiveWriter(const ArchiveWriter&) = delete;
  ArchiveWriter& operator=(const ArchiveWriter&) = delete;
  ~ArchiveWriter() {
    if (archive_ != nullptr) zipClose(archive_, nullptr);
  }

  void add(const std::string& name, std::string_view header, std::string_view data, bool compress) {
    constexpr uLong utf8_name = 0x800;
    constexpr int memory_level = 8;
    zip_fileinfo member = {};
    member.tmz_date.tm_mday = 1;  // a fixed date, so that equal arrays give equal files
    member.tmz_date.tm_year = 1980;
    const bool needs_zip64 = data.size() >= INT32_MAX;
    check(zipOpenNewFileInZip4_64(archive_, name.c_str(), &member, nullptr, 0, nullptr, 0, nullptr,
                                  compress ? Z_DEFLATED : 0, compress ? Z_DEFAULT_COMPRESSION : 0,
                                  0, -MAX_WBITS, memory_level, Z_DEFAULT_STRATEGY, nullptr, 0, 0,
                                  utf8_name, needs_zip64 ? 1 : 0));
    write(header);
    write(data);
    check(zipCloseFileInZip(archive_));
  }

  void finish() { check(zipClose(std::exchange(archive_, nullptr), nullptr)); }

 private:
  static void check(int status) {
    if (status != ZIP_OK) refuse_for_errno("cannot write");
  }

  void write(std::string_view bytes) {
    for (std::size_t done = 0; done < bytes.size(); done += largest_transfer) {
      const std::string_view part = bytes.substr(done, largest_transfer);
      check(zipWriteInFileInZip(archive_, part.data(), static_cast<unsigned>(part.size())));
    }
  }

  zipFile archive_;
};

/// minizip cannot open an archive that is nothing but its end record.
bool is_empty_archive(const InputFile& file) {
  return file.opening(23) == "PK\5\6" + std::string(18, '\0');
}

void check_name(const std::string& name) {
  if (name.size() > longest_name || name.find('\0') != std::string::npos || !json_string(name)) {
    fail<ValueError>("save_npz", "a name must be UTF-8 with no NUL, of at most ", longest_name,
                     " bytes, got ", excerpt(name));
  }
}

}  // namespace
}  // namespace xtape::detail

namespace xtape::io {
using namespace detail;

TensorMap load_npz(const std::string& path) {
  return naming_file("load_npz", path, [&] {
    const InputFile file(path);
    return is_empty_archive(file) ? TensorMap() : ArchiveReader(file).read_all();
  });
}

void save_npz(const std::string& path, const TensorMap& arrays, NpzOptions options) {
  naming_file("save_npz", path, [&] {
    AtomicFile file(path);
    ArchiveWriter archive(file);
    for (const auto& [name, x] : arrays) {
      check_name(name);
      const std::string header = npy_header("save_npz", x);
      archive.add(text(name, suffix), header, bytes_of(packed(x)), options.compress);
    }
    archive.finish();
    file.commit();
  });
}

}  // namespace xtape::io

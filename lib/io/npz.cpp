// npz: a zip archive with a member NAME.npy for each array.
#include "io/npz.hpp"

#include <zip.h>

#include <algorithm>
#include <optional>

#include "core/storage.hpp"
#include "io/fault.hpp"
#include "io/inflater.hpp"
#include "io/json.hpp"
#include "io/npy.hpp"
#include "io/zip_directory.hpp"

namespace xtape::detail {
namespace {

constexpr std::string_view suffix = ".npy";
constexpr std::size_t longest_name = 0xFFFF - suffix.size();
constexpr std::uint64_t largest_transfer = 1U << 30;  // minizip counts bytes in an int

void read_member(const InputFile& file, const ZipMember& member,
                 FunctionRef<void(ReadBytes)> read) {
  const FileCursor stored(file, member.offset, member.stored_size);
  std::optional<Inflater> inflater;
  if (member.is_deflated) inflater.emplace(stored, Inflater::Wrapper::none);
  uLong checksum = 0;
  const auto read_bytes = [&](void* to, std::uint64_t count) {
    inflater ? inflater->read(to, count) : stored(to, count);
    checksum = crc32_z(checksum, static_cast<const Bytef*>(to), count);
  };
  read(read_bytes);
  if (inflater) inflater->finish();
  if (checksum != member.checksum) refuse("it is corrupt: its checksum does not match");
}

/// Lets minizip use a stream that stays ours.
zlib_filefunc64_def lend(std::FILE* stream) {
  zlib_filefunc64_def functions;
  fill_fopen64_filefunc(&functions);
  functions.opaque = stream;
  functions.zopen64_file = [](voidpf opaque, const void*, int) { return opaque; };
  functions.zclose_file = [](voidpf, voidpf) { return 0; };
  return functions;
}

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

void check_name(const std::string& name) {
  if (name.size() > longest_name || name.find('\0') != std::string::npos || !json_string(name)) {
    fail<ValueError>("save_npz", "a name must be UTF-8 with no NUL, of at most ", longest_name,
                     " bytes, got ", excerpt(name));
  }
}

}  // namespace

Archive read_npz(const InputFile& file, const char* text_name) {
  Archive archive;
  for (const ZipMember& member : read_zip_directory(file)) {
    std::string name = member.name;
    const bool is_folder = !name.empty() && name.back() == '/' && member.size == 0;
    if (is_folder) continue;
    const std::size_t stem = name.size() - std::min(name.size(), suffix.size());
    if (name.compare(stem, suffix.size(), suffix) == 0) name.resize(stem);
    Tensor x;
    naming_part("member", member.name, [&] {
      read_member(file, member, [&](ReadBytes bytes) {
        if (text_name != nullptr && name == text_name) {
          archive.text = read_npy_text(bytes, member.size);
        } else {
          x = read_npy(bytes, member.size);
        }
      });
    });
    if (x.defined() && !archive.arrays.emplace(name, std::move(x)).second) {
      refuse("two members are named ", excerpt(name));
    }
  }
  return archive;
}

void write_npz(const std::string& path, const TensorMap& arrays, io::NpzOptions options,
               const char* text_name, std::string_view letters) {
  AtomicFile file(path);
  ArchiveWriter archive(file);
  for (const auto& [name, x] : arrays) {
    check_name(name);
    const std::string header = npy_header("save_npz", x);
    archive.add(text(name, suffix), header, bytes_of(packed(x)), options.compress);
  }
  if (text_name != nullptr) archive.add(text(text_name, suffix), npy_of_text(letters), {}, false);
  archive.finish();
  complete_zip_directory(file, arrays.size() + (text_name != nullptr ? 1 : 0));
  file.commit();
}

}  // namespace xtape::detail

namespace xtape::io {
using namespace detail;

TensorMap load_npz(const std::string& path) {
  return naming_file("load_npz", path, [&] { return read_npz(InputFile(path), nullptr).arrays; });
}

void save_npz(const std::string& path, const TensorMap& arrays, NpzOptions options) {
  naming_file("save_npz", path, [&] { write_npz(path, arrays, options); });
}

}  // namespace xtape::io

#include "io/zip_directory.hpp"

#include <algorithm>

#include "io/fault.hpp"
#include "io/inflater.hpp"

namespace xtape::detail {
namespace {

constexpr std::uint64_t end_record_size = 22, locator_size = 20, zip64_end_record_size = 56,
                        local_header_size = 30, longest_comment = 0xFFFF;

/// Takes a record's fields in order.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }

  std::string_view bytes(std::uint64_t count) {
    if (count > rest_.size()) refuse("the archive is corrupt: a record is truncated");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::uint64_t number(std::size_t size) {
    std::uint64_t value = 0;
    bytes(size).copy(reinterpret_cast<char*>(&value), size);
    return value;
  }

  /// Checks the record's signature, and skips the `unused` bytes after it.
  Fields& open(std::string_view signature, std::size_t unused) {
    if (bytes(4) != signature) refuse("the archive is corrupt: a record is not where it should be");
    bytes(unused);
    return *this;
  }

 private:
  std::string_view rest_;
};

std::string field(std::uint64_t value, std::size_t size) {
  return {reinterpret_cast<const char*>(&value), size};
}

/// The bytes of the central directory, which the records at the end of the file locate.
std::string central_directory(const InputFile& file) {
  const std::uint64_t tail_size = std::min(file.size(), end_record_size + longest_comment);
  const std::string tail = file.bytes(file.size() - tail_size, tail_size);
  const std::size_t found =
      tail_size < end_record_size ? tail.npos : tail.rfind("PK\5\6", tail_size - end_record_size);
  if (found == tail.npos) {
    const std::string opening = file.opening(2);
    if (opening == "\x93N") refuse("it is an npy file, not an archive; use load_npy");
    refuse(starts_with("PK", opening) ? "the archive is truncated: it has no directory"
                                      : "not an npz file, which is a zip archive");
  }
  std::uint64_t end = file.size() - tail_size + found;
  Fields record(std::string_view(tail).substr(found));
  std::uint64_t size = record.open("PK\5\6", 8).number(4), offset = record.number(4);
  if (end >= locator_size && file.bytes(end - locator_size, 4) == "PK\6\7") {
    end = Fields(file.bytes(end - locator_size, locator_size)).open("PK\6\7", 4).number(8);
    const std::string bytes = file.bytes(end, zip64_end_record_size);
    Fields zip64(bytes);
    size = zip64.open("PK\6\6", 36).number(8);
    offset = zip64.number(8);
  }
  if (offset > end || size != end - offset)
    refuse("the archive is corrupt: its directory is misplaced");
  return file.bytes(offset, size);
}

/// A number that is too large for its field is in the extra field 1, in this order.
void read_zip64_numbers(Fields extra, ZipMember& member) {
  while (!extra.empty()) {
    const std::uint64_t kind = extra.number(2);
    Fields values(extra.bytes(extra.number(2)));
    for (std::uint64_t* number : {&member.size, &member.stored_size, &member.offset}) {
      if (kind == 1 && *number == UINT32_MAX) *number = values.number(8);
    }
  }
}

/// The local header's sizes may be absent or false, so only its lengths are read.
void skip_local_header(const InputFile& file, ZipMember& member) {
  const std::string bytes = file.bytes(member.offset, local_header_size + member.name.size());
  Fields header(bytes);
  const std::uint64_t name_size = header.open("PK\3\4", 22).number(2),
                      extra_size = header.number(2);
  if (header.bytes(name_size) != member.name) refuse("the archive is corrupt: its names disagree");
  member.offset += bytes.size() + extra_size;
}

ZipMember read_entry(const InputFile& file, Fields& entry) {
  ZipMember member = {};
  const std::uint64_t flags = entry.open("PK\1\2", 4).number(2), method = entry.number(2);
  entry.bytes(4);  // the time
  member.checksum = static_cast<std::uint32_t>(entry.number(4));
  member.stored_size = entry.number(4);
  member.size = entry.number(4);
  const std::uint64_t name_size = entry.number(2), extra_size = entry.number(2),
                      comment_size = entry.number(2);
  entry.bytes(8);  // the disk and the attributes
  member.offset = entry.number(4);
  member.name = entry.bytes(name_size);
  member.is_deflated = method == Z_DEFLATED;
  naming_part("member", member.name, [&] {
    read_zip64_numbers(Fields(entry.bytes(extra_size)), member);
    entry.bytes(comment_size);
    if ((flags & 1) != 0) refuse("it is encrypted");
    if (method != 0 && !member.is_deflated) {
      refuse("compression method ", method, " is neither stored nor deflated");
    }
    if (member.is_deflated ? member.size / greatest_deflate_ratio > member.stored_size
                           : member.size != member.stored_size) {
      refuse(member.stored_size, " bytes cannot expand to ", member.size);
    }
    skip_local_header(file, member);
    file.check_holds(member.offset, member.stored_size);
  });
  return member;
}

}  // namespace

std::vector<ZipMember> read_zip_directory(const InputFile& file) {
  const std::string directory = central_directory(file);
  std::vector<ZipMember> members;
  std::uint64_t claimed = 0;
  for (Fields entries(directory); !entries.empty();) {
    members.push_back(read_entry(file, entries));
    // Members that share their bytes would expand without limit.
    claimed += members.back().stored_size;
    if (claimed > file.size()) refuse("the archive is corrupt: its members overlap");
  }
  return members;
}

void complete_zip_directory(AtomicFile& file, std::uint64_t members) {
  if (members < UINT16_MAX) return;
  const auto seek_end_record = [&] {
    if (fseeko(file.stream(), -static_cast<off_t>(end_record_size), SEEK_END) != 0) {
      refuse_for_errno("cannot write");
    }
    return static_cast<std::uint64_t>(ftello(file.stream()));
  };
  std::string end_record(end_record_size, '\0');
  seek_end_record();
  if (std::fread(end_record.data(), end_record.size(), 1, file.stream()) != 1) {
    refuse_for_errno("cannot write");
  }
  Fields record(end_record);
  const std::uint64_t size = record.open("PK\5\6", 8).number(4), offset = record.number(4);
  const std::uint64_t end = seek_end_record();
  if (offset == UINT32_MAX || offset + size != end) return;  // the zip64 records lie between

  constexpr std::uint64_t zip64_version = 45, uncounted_bytes = 12;
  const std::string versions = field(zip64_version, 2) + field(zip64_version, 2);
  const std::string first_disk = field(0, 4), one_disk = field(1, 4);
  file.write("PK\6\6" + field(zip64_end_record_size - uncounted_bytes, 8) + versions + first_disk +
             first_disk + field(members, 8) + field(members, 8) + field(size, 8) +
             field(offset, 8));
  file.write("PK\6\7" + first_disk + field(end, 8) + one_disk);
  file.write(end_record);
}

}  // namespace xtape::detail

// The processor time that Linux's control groups, and so a container, allow this process.
// It stands alone, so that a test can point it at a folder of its own.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <limits>
#include <sstream>
#include <string>
#include <vector>

namespace xtape::detail {
namespace cgroup {

using Path = std::filesystem::path;

inline constexpr double unlimited = std::numeric_limits<double>::infinity();

/// A hierarchy of groups, of which the part from `group` down is seen at `folder`.
struct Mount {
  bool is_v2;
  Path group, folder;
};

inline bool lists_cpu(const std::string& controllers) {
  return (',' + controllers + ',').find(",cpu,") != std::string::npos;
}

/// mountinfo writes a space as \040.
inline Path unescaped(std::string path) {
  for (std::size_t at = 0; (at = path.find('\\', at)) != std::string::npos; ++at) {
    const long letter = std::strtol(path.substr(at + 1, 3).c_str(), nullptr, 8);
    path.replace(at, 4, 1, static_cast<char>(letter));
  }
  return path;
}

/// The hierarchies that may hold a quota. Sandboxes do not always list the usual one.
inline std::vector<Mount> mounts(const Path& root) {
  std::vector<Mount> found = {{true, "/", "/sys/fs/cgroup"}};
  std::ifstream file(root / "proc/self/mountinfo");
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string skipped, group, folder, type, options;
    fields >> skipped >> skipped >> skipped >> group >> folder;
    while (fields >> skipped && skipped != "-") {
    }
    fields >> type >> skipped >> options;
    if (type == "cgroup2" || (type == "cgroup" && lists_cpu(options))) {
      found.push_back({type == "cgroup2", unescaped(group), unescaped(folder)});
    }
  }
  return found;
}

/// One group's own quota. Where there is none, version 2 writes "max" and version 1 writes -1.
inline double quota_in(const Path& folder, bool is_v2) {
  long long time = 0, period = 0;
  if (is_v2) {
    std::ifstream(folder / "cpu.max") >> time >> period;
  } else {
    std::ifstream(folder / "cpu.cfs_quota_us") >> time;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return time > 0 && period > 0 ? static_cast<double>(time) / static_cast<double>(period)
                                : unlimited;
}

/// The least quota of `group` and of those above it that `mount` shows.
inline double least_quota(const Path& root, const Mount& mount, const Path& group) {
  Path folder = root / mount.folder.relative_path();
  double least = quota_in(folder, mount.is_v2);
  for (const Path& name : group.lexically_relative(mount.group)) {
    if (name == "..") return unlimited;  // the mount shows another branch
    folder /= name;
    least = std::min(least, quota_in(folder, mount.is_v2));
  }
  return least;
}

}  // namespace cgroup

/// How many cores' worth of time this process may use, or infinity. `root` holds proc/ and sys/.
inline double cpu_quota(const std::filesystem::path& root) {
  const std::vector<cgroup::Mount> mounts = cgroup::mounts(root);
  double least = cgroup::unlimited;
  std::ifstream file(root / "proc/self/cgroup");
  std::string id, controllers, group;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, group)) {
    for (const cgroup::Mount& mount : mounts) {
      if (mount.is_v2 ? controllers.empty() : cgroup::lists_cpu(controllers)) {
        least = std::min(least, cgroup::least_quota(root, mount, group));
      }
    }
  }
  return least;
}

}  // namespace xtape::detail

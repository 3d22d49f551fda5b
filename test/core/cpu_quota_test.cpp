// A test cannot put itself in a container, so this one lays out the files that Linux would show.
#include "../../lib/core/cpu_quota.hpp"

#include <cmath>
#include <map>

#include "support/testing.hpp"

namespace {

using Files = std::map<std::string, std::string>;

double quota_with(const Files& files) {
  const xtape::testing::TemporaryFolder root;
  for (const auto& [name, contents] : files) {
    const std::filesystem::path path = root.file(name);
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << contents << '\n';
  }
  return xtape::detail::cpu_quota(root.path());
}

}  // namespace

TEST_CASE("the CPU quota of cgroup v2 is the least on the way to the root") {
  Files files = {
      {"proc/self/cgroup", "0::/pods/a:b/job"},
      {"proc/self/mountinfo", "30 1 0:26 / /my\\040groups rw shared:4 - cgroup2 none rw"},
      {"my groups/pods/cpu.max", "800000 100000"},
      {"my groups/pods/other/cpu.max", "1000 100000"},
      {"my groups/pods/a:b/cpu.max", "125000 50000"},
      {"my groups/pods/a:b/job/cpu.max", "max 100000"}};
  CHECK(quota_with(files) == 2.5);
  files["my groups/pods/a:b/job/cpu.max"] = "50000 100000";
  CHECK(quota_with(files) == 0.5);
  CHECK(quota_with({{"proc/self/cgroup", "0::/"}, {"sys/fs/cgroup/cpu.max", "300000 100000"}}) ==
        3);
}

TEST_CASE("the CPU quota of cgroup v1 is found where a container mounts its own group") {
  Files files = {{"proc/self/cgroup", "4:cpuset:/\n3:cpu,cpuacct:/box/7/job\n0::/"},
                 {"proc/self/mountinfo",
                  "31 1 0:27 / /set rw - cgroup cgroup rw,cpuset\n"
                  "32 1 0:28 /box/7 /cpu ro master:9 - cgroup cgroup rw,cpu,cpuacct"},
                 {"set/cpu.cfs_quota_us", "1000"},
                 {"set/cpu.cfs_period_us", "100000"},
                 {"cpu/cpu.cfs_quota_us", "400000"},
                 {"cpu/cpu.cfs_period_us", "100000"},
                 {"cpu/job/cpu.cfs_quota_us", "-1"},
                 {"cpu/job/cpu.cfs_period_us", "100000"}};
  CHECK(quota_with(files) == 4);
  files["cpu/job/cpu.cfs_quota_us"] = "200000";
  CHECK(quota_with(files) == 2);
  files["proc/self/cgroup"] = "3:cpu,cpuacct:/box/70";
  CHECK(std::isinf(quota_with(files)));
}

TEST_CASE("missing or malformed files set no CPU quota") {
  CHECK(std::isinf(quota_with({})));
  for (const char* limit : {"", "max 100000", "100000", "100000 0", "-5 -5", "x y"}) {
    CHECK(std::isinf(quota_with({{"proc/self/cgroup", "0::/"},
                                 {"proc/self/mountinfo", "?\n1 1 0:1 / /a\\ rw - cgroup2"},
                                 {"sys/fs/cgroup/cpu.max", limit}})));
  }
}

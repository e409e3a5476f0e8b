// The limits of a container, read from copies of the files that Linux shows inside one.
#include "platform/limits.hpp"

#include <filesystem>
#include <fstream>
#include <map>
#include <random>

#include "support.hpp"

namespace {

using namespace brisknet;
namespace fs = std::filesystem;

struct Host {
  std::string name;
  std::string groups;                        // /proc/self/cgroup
  std::map<std::string, std::string> files;  // under /sys/fs/cgroup
  int cores;                                 // 0 for no limit
  double bytes = 0;
};

std::vector<Host> hosts() {
  return {
      {"no quota", "0::/\n", {{"cpu.max", "max 100000"}, {"memory.max", "max"}}, 0},
      {"one CPU", "0::/\n", {{"cpu.max", "100000 100000"}, {"memory.max", "5000000"}}, 1, 5e6},
      {"a fifth of a CPU", "0::/\n", {{"cpu.max", "20000 100000"}}, 1},
      {"a short period", "0::/\n", {{"cpu.max", "20000 10000"}}, 2},
      {"a parent's quota",
       "0::/pods/one\n",
       {{"pods/cpu.max", "100000 100000"}, {"pods/one/cpu.max", "800000 100000"}},
       1},
      {"a neighbour's quota", "0::/pods/one\n", {{"pods/two/cpu.max", "100000 100000"}}, 0},
      {"version 1 beside version 2",
       "4:memory:/job\n3:cpuset:/\n2:cpu,cpuacct:/job\n0::/\n",
       {{"cpu/job/cpu.cfs_quota_us", "50000"},
        {"cpu/job/cpu.cfs_period_us", "50000"},
        {"memory/job/memory.limit_in_bytes", "7000000"}},
       1,
       7e6},
      {"version 1, mounted at the container's own group",
       "2:cpu,cpuacct:/docker/abc\n",
       {{"cpu/cpu.cfs_quota_us", "100000"}, {"cpu/cpu.cfs_period_us", "100000"}},
       1},
      {"version 1 without a quota",
       "2:cpu:/\n",
       {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}},
       0},
  };
}

void write(const fs::path& path, const std::string& text) {
  fs::create_directories(path.parent_path());
  std::ofstream(path) << text;
}

}  // namespace

int main() {
  testing::Checks checks;
  const fs::path root =
      fs::temp_directory_path() / ("brisknet-limits-" + std::to_string(std::random_device()()));
  const int cores = usable_cores(root);
  const double bytes = usable_memory(root);
  checks.expect(cores >= 1 && bytes > 1e8 && bytes < 1e15, "the system states its own size");
  for (const Host& host : hosts()) {
    write(root / "proc/self/cgroup", host.groups);
    for (const auto& [name, text] : host.files) write(root / "sys/fs/cgroup" / name, text + '\n');
    checks.expect(usable_cores(root) == (host.cores > 0 ? std::min(host.cores, cores) : cores),
                  host.name + ": cores");
    checks.expect(usable_memory(root) == (host.bytes > 0 ? host.bytes : bytes),
                  host.name + ": memory");
    fs::remove_all(root);
  }
  return checks.exit_code();
}

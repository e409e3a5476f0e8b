// The pool and the claiming of parts, with no network involved.
#include "parallel/team.hpp"

#include <atomic>
#include <chrono>
#include <list>
#include <thread>

#include "support.hpp"

using namespace brisknet;
using namespace brisknet::testing;

namespace {

/// Returns false after a wait that only a fault could explain.
template <typename Done>
bool wait_until(Done done) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!done() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  return done();
}

void check_each_part_runs_once(Checks& checks) {
  for (const int threads : {1, 2, 3, 7, 64}) {
    Team team(threads);
    for (const Index parts : {1, 2, 3, 7, 8, 64, 65, 1000}) {
      std::vector<int> runs(parts);
      std::vector<Index> by_thread(threads);  // a race here means that two threads had one number
      team.share(threads, parts, [&](Part part, int thread) {
        ++runs.at(part.index);
        ++by_thread.at(thread);
      });
      checks.expect(std::ranges::count(runs, 1) == parts &&
                        std::reduce(by_thread.begin(), by_thread.end()) == parts,
                    std::to_string(parts) + " parts on " + std::to_string(threads) + " threads");
    }
  }
}

void check_others_relieve_a_slow_thread(Checks& checks) {
  constexpr int parts = 12;
  Team team(3);
  std::atomic<int> done = 0;
  std::atomic<bool> relieved = true;
  team.share(3, parts, [&](Part part, int /*thread*/) {
    if (part.index == 0) relieved = wait_until([&] { return done == parts - 1; });
    ++done;
  });
  checks.expect(relieved, "the other parts are done while one thread is held up");
}

void check_teams_share_the_pool(Checks& checks) {
  set_num_threads(64);
  std::list<Team> teams;
  checks.expect(teams.emplace_back(64).size() == 64, "a lone team has every thread");
  while (teams.size() < 10) teams.emplace_back(64);
  for (int round = 0; round < 2; ++round) {
    for (Team& team : teams) team.rebalance();
  }
  for (const Team& team : teams)
    checks.expect(team.size() == 6 || team.size() == 7, "ten teams have a tenth each");

  // Every part waits for all the others, so each needs a thread of its own.
  std::atomic<int> arrived = 0;
  std::atomic<int> met = 0;
  std::vector<std::thread> callers;
  callers.reserve(teams.size());
  for (Team& team : teams) {
    callers.emplace_back([&] {
      team.share(team.size(), team.size(), [&](Part /*part*/, int /*thread*/) {
        ++arrived;
        met += wait_until([&] { return arrived >= 64; }) ? 1 : 0;
      });
    });
  }
  for (std::thread& caller : callers) caller.join();
  checks.expect(met == 64, "together they run on 64 threads at once");

  while (teams.size() > 1) teams.pop_back();
  teams.front().rebalance();
  checks.expect(teams.front().size() == 64, "the last team takes over the others' threads");
  set_num_threads(0);
}

}  // namespace

int main() {
  Checks checks;
  check_each_part_runs_once(checks);
  check_others_relieve_a_slow_thread(checks);
  check_teams_share_the_pool(checks);
  return checks.exit_code();
}

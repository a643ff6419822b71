#include "cluster/greeting.h"

#include <charconv>
#include <random>

#include "base/format.h"
#include "base/random.h"
#include "base/text.h"

namespace cnnbench {
namespace {

// Raise it with any change to what members send each other. Every version starts a greeting with the same
// four numbers.
constexpr uint64_t kProtocolVersion = 2;

std::string roster_of(const std::vector<Member>& members) {
  std::vector<std::string> entries;
  entries.reserve(members.size());
  for (const Member& member : members) {
    entries.push_back(member.name + " at " + member.address);
  }
  return join(entries, ", ");
}

uint64_t roster_digest(const std::vector<Member>& members) {
  return Random(0).fork(roster_of(members)).bits();
}

// Empty unless every word is a number.
std::vector<uint64_t> numbers_in(std::string_view text) {
  std::vector<uint64_t> numbers;
  for (const std::string& word : split(text, ' ')) {
    const auto read = std::from_chars(word.data(), word.data() + word.size(), numbers.emplace_back());
    if (read.ec != std::errc() || read.ptr != word.data() + word.size()) {
      return {};
    }
  }
  return numbers;
}

}  // namespace

std::string new_greeting(const std::vector<Member>& members, int caller, int callee) {
  std::random_device entropy("/dev/urandom");
  std::uniform_int_distribution<uint64_t> word;
  return formatted("{} {} {} {} {} {}", kProtocolVersion, roster_digest(members), caller, callee,
                   word(entropy), word(entropy));
}

GreetingCheck check_greeting(std::string_view text, const std::vector<Member>& members, int own_rank) {
  constexpr size_t kLongestGreeting = 256;
  constexpr size_t kLongestRoster = 600;
  const std::vector<uint64_t> numbers = numbers_in(text.size() > kLongestGreeting ? "" : text);
  GreetingCheck check;
  if (numbers.size() >= 4 && numbers[2] < members.size() && static_cast<int>(numbers[2]) != own_rank) {
    check.caller = static_cast<int>(numbers[2]);
  }
  std::string detail;
  if (numbers.size() != 6 || numbers[0] != kProtocolVersion) {
    check.fault = "the two are different versions of cnnbench";
  } else if (numbers[1] != roster_digest(members)) {
    check.fault = "their lists of hosts differ";
    detail = formatted("; that of {} is: {}", members[own_rank].name,
                       roster_of(members).substr(0, kLongestRoster));
  } else if (numbers[3] != static_cast<uint64_t>(own_rank)) {
    check.fault = "that address leads to " + members[own_rank].name;
  } else if (check.caller.value_or(own_rank) <= own_rank) {
    check.fault = "the call makes no sense";
  }
  check.explanation = check.fault + detail;
  return check;
}

}  // namespace cnnbench

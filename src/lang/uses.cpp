#include "lang/uses.h"

#include <algorithm>
#include <unordered_map>

#include "lang/builtin.h"

namespace tenon::lang {
namespace {

constexpr size_t kShownLinks = 12;

/// A depth-first search with its own stack, since a chain of calls may be as long as the program.
class UseChecker {
 public:
  UseChecker(const std::vector<User>& users, Diagnostics& diagnostics) : diagnostics_(diagnostics) {
    for (const User& user : users) visits_[user.declaration].user = &user;
  }

  void search_from(const Declaration* root) {
    open(visits_[root]);
    while (!path_.empty()) {
      Visit& visit = *path_.back();
      if (visit.next == visit.user->uses.size()) {
        close(visit);
        continue;
      }
      const auto found = visits_.find(visit.user->uses[visit.next++].target);
      if (found == visits_.end()) continue;
      if (found->second.is_open) report_cycle(found->second);
      open(found->second);
    }
  }

  std::set<const Declaration*> recursive;

 private:
  struct Visit {
    const User* user = nullptr;
    size_t next = 0;
    bool is_seen = false;
    bool is_open = false;
    Effects effects = 0;

    const Use& last_use() const { return user->uses[next - 1]; }
    const std::string& name() const { return user->declaration->name.text; }
  };

  void open(Visit& visit) {
    if (visit.is_seen) return;
    visit.is_seen = visit.is_open = true;
    path_.push_back(&visit);
  }

  void close(Visit& visit) {
    for (Use use : visit.user->uses) {
      if (use.target != nullptr && use.target->kind == Declaration::Kind::graph && visits_.contains(use.target)) {
        use.effects = visits_[use.target].effects;
      }
      visit.effects |= use.effects;
      try {
        check_effects(*visit.user->declaration, use);
      } catch (Diagnostic& diagnostic) {
        diagnostics_.report(std::move(diagnostic));
      }
    }
    visit.is_open = false;
    path_.pop_back();
  }

  void report_cycle(const Visit& start) {
    const std::span cycle(std::ranges::find(path_, &start), path_.end());
    if (recursive.contains(start.user->declaration) && recursive.contains(cycle.back()->user->declaration)) return;
    Diagnostic diagnostic{cycle.back()->last_use().span};
    std::string chain;
    for (size_t link = 0; link < cycle.size(); ++link) {
      recursive.insert(cycle[link]->user->declaration);
      if (link <= kShownLinks) chain += (link < kShownLinks ? cycle[link]->name() : "...") + " -> ";
      if (link >= kShownLinks || link + 1 == cycle.size()) continue;
      diagnostic.notes.push_back(
          {cycle[link]->last_use().span, cycle[link]->name() + " uses " + cycle[link + 1]->name() + " here"});
    }
    diagnostic.message = fmt::format("recursion is not allowed: {}{}", chain, start.name());
    if (cycle.size() == 1 && find_builtin(start.name()) != nullptr) {
      diagnostic.details = {fmt::format("the built-in of that name is builtin.{}", start.name())};
    } else if (start.user->declaration->is_callable()) {
      diagnostic.details = {"functions are expanded at compile time; 'repeat' applies one many times"};
    }
    diagnostics_.report(std::move(diagnostic));
  }

  Diagnostics& diagnostics_;
  std::unordered_map<const Declaration*, Visit> visits_;
  std::vector<Visit*> path_;
};

}  // namespace

std::set<const Declaration*> check_uses(const std::vector<User>& users, Diagnostics& diagnostics) {
  UseChecker checker(users, diagnostics);
  for (const User& user : users) checker.search_from(user.declaration);
  return std::move(checker.recursive);
}

void check_effects(const Declaration& user, const Use& use) {
  const Effects missing = use.effects & ~user.signature.effects;
  if (missing == 0 || user.kind == Declaration::Kind::graph) return;
  if (!user.is_callable()) {
    throw error_at(use.span, "{} uses {}, which a constant cannot", use.what, effect_names(missing));
  }
  throw error_at(use.span, "{} uses {}, which {} does not declare", use.what, effect_names(missing), user.name.text)
      .note(user.name.span, fmt::format("write 'uses {}' after the signature of {}",
                                        effect_names(user.signature.effects | missing), user.name.text));
}

}  // namespace tenon::lang

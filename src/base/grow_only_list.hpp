#pragma once

#include <atomic>
#include <memory>
#include <utility>

namespace kernfold {

/// A process-wide list whose items are never changed or destroyed. It has no lock, so it is safe
/// in a child forked at any moment, and no destructor, so it is safe while the process exits.
template <typename Item>
class GrowOnlyList {
 public:
  /// The latest item that satisfies `matches`, or null.
  template <typename Predicate>
  const Item* find(Predicate matches) const {
    return find_from(head_.load(), matches);
  }

  const Item* latest() const {
    return find([](const Item&) { return true; });
  }

  /// Adds `item` unless one satisfies `matches`. Returns the list's item, and whether it is new.
  template <typename Predicate>
  std::pair<const Item*, bool> add_unless(Item item, Predicate matches) {
    auto node = std::make_unique<Node>(Node{std::move(item), head_.load()});
    do {
      if (const Item* found = find_from(node->next, matches)) return {found, false};
    } while (!head_.compare_exchange_weak(node->next, node.get()));
    return {&node.release()->item, true};
  }

  const Item& add(Item item) {
    return *add_unless(std::move(item), [](const Item&) { return false; }).first;
  }

  /// Adds `item` only if `expected` is still the latest.
  bool add_after(const Item* expected, Item item) {
    const Node* head = head_.load();
    if (head == nullptr || &head->item != expected) return false;
    const auto* node = new Node{std::move(item), head};
    if (head_.compare_exchange_strong(head, node)) return true;
    delete node;
    return false;
  }

 private:
  struct Node {
    Item item;
    const Node* next;
  };

  template <typename Predicate>
  static const Item* find_from(const Node* node, Predicate& matches) {
    for (; node != nullptr; node = node->next) {
      if (matches(node->item)) return &node->item;
    }
    return nullptr;
  }

  std::atomic<const Node*> head_{nullptr};
};

}  // namespace kernfold

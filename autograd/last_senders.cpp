// Tells backward() when each leaf's gradient is complete, for those who cannot wait until the end.
#include <ddx/autograd/node.h>

namespace ddx::detail {

// Visits the nodes in backward()'s own order, newest first, but runs no rule.
LastSenders leaves_by_last_sender(const Node& root) {
  std::map<int64_t, const Node*, std::greater<>> to_visit{{root.number, &root}};
  std::map<int64_t, int64_t> last_sender_of;
  while (!to_visit.empty()) {
    const Node& node = *to_visit.extract(to_visit.begin()).mapped();
    for (const std::shared_ptr<Node>& input : node.history.inputs) {
      if (!input) continue;
      to_visit.emplace(input->number, input.get());
      if (input->is_leaf) last_sender_of[input->number] = node.number;
    }
  }
  LastSenders result;
  for (const auto& [leaf, sender] : last_sender_of) result.emplace(sender, leaf);
  return result;
}

}  // namespace ddx::detail

#pragma once

#include "ops/core/node.hpp"

namespace brisknet::BRISKNET_VARIANT {

/// A node of dropout or augmentation. The backward pass draws the same numbers again, and so
/// nothing is saved for it.
class RandomNode : public Node {
 protected:
  RandomNode(const Site& site, const Layout& layout) : Node(layout), call_(site.call) {
    needs.inputs = false;
  }
  explicit RandomNode(const Site& site) : RandomNode(site, site.given()) {}

  [[nodiscard]] Key key(const Work& work, Index row) const {
    return work.batch.noise[call_][work.position + row];
  }

 private:
  Index call_;
};

}  // namespace brisknet::BRISKNET_VARIANT

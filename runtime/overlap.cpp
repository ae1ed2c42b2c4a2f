#include "runtime/overlap.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace octile::runtime {
namespace {

constexpr int search_limit = 1 << 16;

/// Takes the values 0, step, ..., limit * step.
struct Term {
  int64_t step;
  int64_t limit;
};

/// Terms in order of their steps.
struct Sum {
  std::array<Term, size_t{2} * max_rank> terms;
  int count = 0;

  void add(Term term) {
    if (term.step == 0 || term.limit == 0) return;
    int place = count++;
    for (; place > 0 && terms[place - 1].step > term.step; --place) terms[place] = terms[place - 1];
    terms[place] = term;
  }

  void add_axes(const Tensor& tensor, int64_t unit) {
    for (int axis = 0; axis < tensor.rank; ++axis)
      if (tensor.shape[axis] > 1) add({std::abs(tensor.strides[axis]) * unit, tensor.shape[axis] - 1});
  }

  /// Folds each term into a smaller one that divides it and fills the gaps between its values.
  void merge() {
    int kept = 0;
    for (int i = 0; i < count; ++i) {
      const Term term = terms[i];
      auto* const last = terms.begin() + kept;
      auto* const finer = std::find_if(terms.begin(), last, [&](const Term& other) {
        return other.step * (other.limit + 1) >= term.step && term.step % other.step == 0;
      });
      if (finer == last)
        terms[kept++] = term;
      else
        finer->limit += term.step / finer->step * term.limit;
    }
    count = kept;
  }

  Sum without(int index) const {
    Sum rest;
    for (int i = 0; i < count; ++i)
      if (i != index) rest.terms[rest.count++] = terms[i];
    return rest;
  }

  int64_t largest() const {
    int64_t total = 0;
    for (int i = 0; i < count; ++i) total += terms[i].step * terms[i].limit;
    return total;
  }

  /// 0 if there are no terms.
  int64_t divisor() const {
    int64_t common = 0;
    for (int i = 0; i < count; ++i) common = std::gcd(common, terms[i].step);
    return common;
  }
};

/// The x in [0, modulus) with factor * x = value (mod modulus), by Euclid's algorithm. factor and modulus are coprime.
int64_t divide_modulo(int64_t value, int64_t factor, int64_t modulus) {
  int64_t inverse = 0;
  for (int64_t a = modulus, b = factor % modulus, next = 1; b != 0;) {
    inverse = std::exchange(next, inverse - (a / b * next));
    a = std::exchange(b, a % b);
  }
  const auto x = static_cast<int64_t>(static_cast<__int128_t>(inverse) * value % modulus);
  return x < 0 ? x + modulus : x;
}

/// Multiples of one term: first, first + period, and so on.
struct Candidates {
  int64_t first = 0;
  int64_t period = 1;
  int64_t count = 0;
};

/// The multiples of `term` that leave of `target` something within the size of `rest`, and a multiple of its divisor.
Candidates candidates(Term term, const Sum& rest, int64_t target) {
  const int64_t low = std::max<int64_t>(ceil_div(target - rest.largest(), term.step), 0);
  const int64_t high = std::min(target / term.step, term.limit);
  if (low > high) return {};
  if (rest.count == 0) return {.first = low, .count = 1};

  const int64_t divisor = rest.divisor();
  const int64_t common = std::gcd(divisor, term.step);
  if (target % common != 0) return {};
  const int64_t period = divisor / common;
  const int64_t first = low + divide_modulo((target - (low * term.step)) / common, term.step / common, period);
  return {.first = first, .period = period, .count = first > high ? 0 : ((high - first) / period) + 1};
}

/// Whether `sum` can equal `target`. It branches on the term with the fewest candidates.
Overlap reaches(const Sum& sum, int64_t target, int& budget) {
  if (target < 0) return Overlap::no;
  if (sum.count == 0) return target == 0 ? Overlap::yes : Overlap::no;
  if (--budget < 0) return Overlap::undecided;

  int chosen = -1;
  Candidates fewest;
  for (int i = sum.count - 1; i >= 0 && (chosen < 0 || fewest.count > 1); --i) {
    const Candidates these = candidates(sum.terms[i], sum.without(i), target);
    if (chosen < 0 || these.count < fewest.count) {
      chosen = i;
      fewest = these;
    }
  }
  const Sum rest = sum.without(chosen);
  for (int64_t n = 0; n < fewest.count; ++n) {
    const int64_t value = (fewest.first + (n * fewest.period)) * sum.terms[chosen].step;
    if (const Overlap found = reaches(rest, target - value, budget); found != Overlap::no) return found;
  }
  return Overlap::no;
}

/// The address of the lowest element, or of the highest.
uint64_t outermost(const Tensor& tensor, bool highest) {
  int64_t offset = 0;
  for (int axis = 0; axis < tensor.rank; ++axis)
    if ((tensor.strides[axis] > 0) == highest) offset += tensor.strides[axis] * (tensor.shape[axis] - 1);
  return reinterpret_cast<uint64_t>(tensor.data) + (offset * size_of(tensor.dtype));
}

} // namespace

// Two indices collide if their difference d has sum(step * d) = 0. Let k be the largest axis on which they differ, with
// d[k] >= 1. Shifting every d to start from 0 gives a sum that must reach (the reach of the smaller axes) - step[k].
Overlap overlaps_itself(const Tensor& tensor) {
  for (int axis = 0; axis < tensor.rank; ++axis)
    if (tensor.shape[axis] > 1 && tensor.strides[axis] == 0) return Overlap::yes;

  Sum axes;
  axes.add_axes(tensor, 1);
  Sum smaller;
  int64_t reach = 0;
  int budget = search_limit;
  for (int k = 0; k < axes.count; ++k) {
    const Term axis = axes.terms[k];
    if (axis.step <= reach) {
      Sum sum = smaller;
      sum.add({axis.step, axis.limit - 1});
      sum.merge();
      if (const Overlap found = reaches(sum, reach - axis.step, budget); found != Overlap::no) return found;
    }
    smaller.add({axis.step, 2 * axis.limit});
    reach += axis.step * axis.limit;
  }
  return Overlap::no;
}

Overlap overlaps(const Tensor& a, const Tensor& b) {
  Sum sum;
  sum.add_axes(a, size_of(a.dtype));
  sum.add_axes(b, size_of(b.dtype));
  sum.merge();

  const auto distance = static_cast<int64_t>(outermost(b, true) + size_of(b.dtype) - 1 - outermost(a, false));
  const int64_t slack = size_of(a.dtype) + size_of(b.dtype) - 2;
  if (distance < 0 || distance > sum.largest() + slack) return Overlap::no;
  if (sum.count == 0) return Overlap::yes;

  // The bytes within the two elements are not a term: a step of 1 would hide the divisor that the others share.
  const int64_t divisor = sum.divisor();
  int budget = search_limit;
  for (int64_t within = distance % divisor; within <= slack; within += divisor)
    if (const Overlap found = reaches(sum, distance - within, budget); found != Overlap::no) return found;
  return Overlap::no;
}

} // namespace octile::runtime

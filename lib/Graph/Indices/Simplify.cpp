// Simplifies an index to a sum of products, and uses the variables' ranges and divisibility to
// remove as many divisions and remainders as it can. Division rounds down.
//
// 1. toSum() converts the expression from the leaves up. It replaces each variable that has only
//    one value, multiplies out products, and collects like terms.
// 2. At each division or remainder, quotient() or remainder() takes out the terms that the divisor
//    divides, and then tries its rules on the rest. divide() does so for symbolic divisors. What no
//    rule can remove becomes a new atom.
// 3. At each addition, recombine() joins a quotient and a remainder that add up to their dividend.
// 4. toIndex() sorts the terms by their newest variable, so that the part of the sum that an inner
//    loop does not change is a subexpression.
//
// For example, thread t reads components c = 0..3 at position 4t + c of a flat view of a [6, 8]
// tensor:
//
//   row      (4t + c) / 8               ->  t / 2          step 2, because 0 <= c < 4
//   column   (4t + c) % 8               ->  4 (t % 2) + c  step 2
//   address  8 (t / 2) + 4 (t % 2) + c  ->  4t + c         step 3
//
// The result proves that the four components are contiguous and aligned, so one vec4 load reads
// them.

#include "pumice/Graph/Indices/Index.h"

namespace pumice {
namespace {

using Kind = AffineExprKind;

/// Returns the dividend and the divisor if `index` is a division or remainder of the given kind by
/// a constant.
std::optional<std::pair<Index, int64_t>> matchDivision(Index index, Kind kind) {
  if (index.getKind() != kind)
    return std::nullopt;
  auto binary = cast<AffineBinaryOpExpr>(index);
  if (std::optional<int64_t> divisor = constantOf(binary.getRHS()))
    return {{binary.getLHS(), *divisor}};
  return std::nullopt;
}

/// Returns a key that orders expressions by their newest variable, and then by structure.
SmallVector<int64_t, 16> sortKey(Index index) {
  SmallVector<int64_t, 16> key = {0};
  index.walk([&](Index part) {
    key.push_back(static_cast<int64_t>(part.getKind()));
    if (auto variable = dyn_cast<AffineDimExpr>(part)) {
      key.push_back(variable.getPosition());
      key[0] = std::max<int64_t>(key[0], variable.getPosition());
    } else if (auto symbol = dyn_cast<AffineSymbolExpr>(part)) {
      key.push_back(symbol.getPosition());
    } else if (std::optional<int64_t> value = constantOf(part)) {
      key.push_back(*value);
    }
  });
  return key;
}

bool sortsBefore(Index a, Index b) { return sortKey(a) < sortKey(b); }

/// Returns the factors of an atom in sorted order. An atom that is not a product is its only
/// factor.
Coordinates factorsOf(Index atom) {
  if (atom.getKind() != Kind::Mul)
    return {atom};
  Coordinates factors = factorsOf(cast<AffineBinaryOpExpr>(atom).getLHS());
  factors.append(factorsOf(cast<AffineBinaryOpExpr>(atom).getRHS()));
  llvm::sort(factors, sortsBefore);
  return factors;
}

/// An index in normal form: a constant plus terms of the form coefficient * atom. An atom is a
/// variable, a symbol, a quotient, a remainder, or a product of those.
struct Sum {
  struct Term {
    Index atom;
    int64_t coefficient;
  };
  SmallVector<Term> terms;
  int64_t constant = 0;

  static Sum of(Index atom) { return {{{atom, 1}}}; }

  static Sum ofProduct(Coordinates factors) {
    if (factors.empty())
      return {{}, 1};
    llvm::sort(factors, sortsBefore);
    return of(std::accumulate(factors.begin() + 1, factors.end(), factors[0], std::multiplies()));
  }

  Sum times(const Sum &other) const {
    Sum product = Sum().add(*this, other.constant).add({other.terms}, constant);
    for (Term a : terms)
      for (Term b : other.terms)
        product.add(ofProduct(factorsOf(getAffineBinaryOpExpr(Kind::Mul, a.atom, b.atom))),
                    a.coefficient * b.coefficient);
    return product;
  }

  /// Returns the terms that are multiples of `divisor`, each divided by it. For example,
  /// 6an + 3n + b with the divisor 3n gives 2a + 1.
  Sum multiplesOf(Term divisor) const {
    Sum quotient;
    Coordinates needed = factorsOf(divisor.atom);
    for (auto [atom, coefficient] : terms) {
      Coordinates factors = factorsOf(atom), rest;
      std::ranges::set_difference(factors, needed, std::back_inserter(rest), sortsBefore);
      if (rest.size() + needed.size() == factors.size() && coefficient % divisor.coefficient == 0)
        quotient.add(ofProduct(rest), coefficient / divisor.coefficient);
    }
    return quotient;
  }

  /// Divides by a non-constant sum, as one step of polynomial division by its term of highest
  /// degree. Returns (whole, rest) such that this sum is whole * divisor + rest.
  std::pair<Sum, Sum> divideBy(const Sum &divisor) const {
    Sum whole = multiplesOf(*std::ranges::max_element(
        divisor.terms, {}, [](Term term) { return factorsOf(term.atom).size(); }));
    return {whole, Sum(*this).add(whole.times(divisor), -1)};
  }

  bool isZero() const { return terms.empty() && constant == 0; }

  Sum &add(const Sum &other, int64_t scale = 1) {
    constant += other.constant * scale;
    for (auto [atom, coefficient] : other.terms) {
      Term *same = llvm::find_if(terms, [&](Term term) { return term.atom == atom; });
      if (same == terms.end())
        terms.push_back({atom, coefficient * scale});
      else
        same->coefficient += coefficient * scale;
    }
    llvm::erase_if(terms, [](Term term) { return term.coefficient == 0; });
    return *this;
  }

  /// Returns the atom if the sum is exactly one atom, and null otherwise.
  Index asAtom() const {
    return terms.size() == 1 && terms[0].coefficient == 1 && constant == 0 ? terms[0].atom
                                                                           : Index();
  }

  int64_t coefficientOf(Index atom) const {
    const Term *term = llvm::find_if(terms, [&](Term term) { return term.atom == atom; });
    return term == terms.end() ? 0 : term->coefficient;
  }

  /// Returns (high, low) such that this sum is factor * high + low. A term goes to `high` only if
  /// `factor` divides its coefficient. For example, 8a + 6b + 9 split by 4 gives (2a + 2, 6b + 1).
  std::pair<Sum, Sum> split(int64_t factor) const {
    Sum high{{}, floorDiv(constant, factor)}, low{{}, llvm::mod(constant, factor)};
    for (Term term : terms) {
      if (term.coefficient % factor == 0)
        high.terms.push_back({term.atom, term.coefficient / factor});
      else
        low.terms.push_back(term);
    }
    return {high, low};
  }
};

class Simplifier {
public:
  explicit Simplifier(const IndexSpace &space) : space(space) {}

  Sum toSum(Index index) const {
    if (std::optional<int64_t> value = constantOf(index))
      return {{}, *value};
    auto binary = dyn_cast<AffineBinaryOpExpr>(index);
    if (!binary) {
      Interval range = space.range(index);
      return range.min == range.max ? Sum{{}, range.min} : Sum::of(index);
    }
    Sum lhs = toSum(binary.getLHS()), rhs = toSum(binary.getRHS());
    if (index.getKind() == Kind::Add)
      return recombine(lhs.add(rhs));
    if (index.getKind() == Kind::Mul)
      return lhs.times(rhs);
    if (index.getKind() == Kind::CeilDiv)
      lhs.add(rhs).add({{}, -1});
    bool isRemainder = index.getKind() == Kind::Mod;
    if (!rhs.terms.empty())
      return divide(lhs, rhs, isRemainder);
    int64_t divisor = std::max<int64_t>(rhs.constant, 1);
    return isRemainder ? remainder(lhs, divisor) : quotient(lhs, divisor);
  }

  Index toIndex(Sum sum) const {
    std::ranges::sort(sum.terms, sortsBefore, &Sum::Term::atom);
    // Each operation on an Index looks its result up in the context, so idle ones are left out.
    Index index;
    for (auto [atom, coefficient] : sum.terms) {
      Index term = coefficient == 1 ? atom : atom * coefficient;
      index = index ? index + term : term;
    }
    return !index ? space.constant(sum.constant) : sum.constant ? index + sum.constant : index;
  }

private:
  Interval range(const Sum &sum) const {
    Interval total{sum.constant, sum.constant};
    for (auto [atom, coefficient] : sum.terms) {
      Interval part = space.range(atom);
      total.min += std::min(part.min * coefficient, part.max * coefficient);
      total.max += std::max(part.min * coefficient, part.max * coefficient);
    }
    return total;
  }

  /// Returns whether a kernel can divide `sum` by `divisor` in 32 bits. Additions and
  /// multiplications may wrap around harmlessly, but a dividend must not. The multiples of the
  /// divisor do not count, because they are taken out before the division.
  bool canDivide(const Sum &sum, int64_t divisor) const {
    auto [min, max] = range(sum.split(divisor).second);
    return max - std::min<int64_t>(min, 0) <= INT32_MAX;
  }

  /// Returns sum / divisor if it is the same for every value that `sum` can take.
  std::optional<int64_t> fixedQuotient(const Sum &sum, int64_t divisor) const {
    auto [min, max] = range(sum);
    if (floorDiv(min, divisor) != floorDiv(max, divisor))
      return std::nullopt;
    return floorDiv(min, divisor);
  }

  /// A sum written as two digits: factor * high + low, with 0 <= low < factor.
  struct Digits {
    int64_t factor;
    Sum high, low;
  };
  /// Writes `sum` as two digits whose factor divides `divisor`, trying the largest factors first.
  /// The low digit then cannot affect the quotient. For example, 4a + b with the divisor 12 gives
  /// the factor 4, high = a and low = b, provided that 0 <= b < 4.
  std::optional<Digits> findDigits(const Sum &sum, int64_t divisor) const {
    // The candidates are common divisors of the divisor and one or two coefficients. Remove
    // duplicates first: a sum may have hundreds of terms, but few distinct factors.
    llvm::SmallSetVector<int64_t, 8> shared;
    for (Sum::Term term : sum.terms)
      shared.insert(std::gcd(divisor, term.coefficient));
    SmallVector<int64_t> factors;
    for (int64_t a : shared)
      for (int64_t b : shared)
        factors.push_back(std::gcd(a, b));
    llvm::sort(factors, std::greater());
    factors.erase(llvm::unique(factors), factors.end());
    for (int64_t factor : factors) {
      auto [high, low] = sum.split(factor);
      std::optional<int64_t> carry = fixedQuotient(low, factor);
      if (factor > 1 && carry)
        return Digits{factor, high.add({{}, *carry}), low.add({{}, *carry}, -factor)};
    }
    return std::nullopt;
  }

  /// Returns sum / divisor, simplified.
  Sum quotient(const Sum &sum, int64_t divisor) const {
    auto [whole, rest] = sum.split(divisor);
    if (std::optional<int64_t> fixed = fixedQuotient(rest, divisor))
      return whole.add({{}, *fixed});
    // (4a + b) / 12  ->  a / 3, where 0 <= b < 4
    if (std::optional<Digits> digits = findDigits(rest, divisor))
      return whole.add(quotient(digits->high, divisor / digits->factor));
    if (Index atom = rest.asAtom()) {
      // a / 4 / 3  ->  a / 12
      if (auto inner = matchDivision(atom, Kind::FloorDiv))
        return whole.add(quotient(toSum(inner->first), inner->second * divisor));
      // a % 12 / 4  ->  a / 4 % 3
      if (auto inner = matchDivision(atom, Kind::Mod); inner && inner->second % divisor == 0)
        return whole.add(
            remainder(quotient(toSum(inner->first), divisor), inner->second / divisor));
    }
    return whole.add(Sum::of(toIndex(rest).floorDiv(divisor)));
  }

  /// Returns sum % divisor, simplified.
  Sum remainder(const Sum &sum, int64_t divisor) const {
    Sum rest = sum.split(divisor).second;
    if (std::optional<int64_t> fixed = fixedQuotient(rest, divisor))
      return rest.add({{}, *fixed}, -divisor);
    // (4a + b) % 12  ->  4 (a % 3) + b, where 0 <= b < 4
    if (std::optional<Digits> digits = findDigits(rest, divisor))
      return digits->low.add(remainder(digits->high, divisor / digits->factor), digits->factor);
    // (a % 12 + b) % 4  ->  (a + b) % 4
    for (auto [atom, coefficient] : rest.terms) {
      auto inner = matchDivision(atom, Kind::Mod);
      if (inner && inner->second * coefficient % divisor == 0) {
        Sum opened = rest;
        opened.add(Sum::of(atom), -coefficient).add(toSum(inner->first), coefficient);
        if (canDivide(opened, divisor))
          return remainder(opened, divisor);
      }
    }
    return Sum::of(toIndex(rest) % divisor);
  }

  /// Returns sum / divisor, or with `isRemainder` sum % divisor, for a divisor that is not
  /// constant.
  Sum divide(const Sum &sum, const Sum &divisor, bool isRemainder) const {
    // a / (4 n)  ->  a / 4 / n,  and  a % (4 n)  ->  4 (a / 4 % n) + a % 4
    int64_t factor = divisor.constant;
    for (Sum::Term term : divisor.terms)
      factor = std::gcd(factor, term.coefficient);
    if (factor > 1) {
      Sum varying = divisor.split(factor).first;
      // a n / (4 n)  ->  a / 4. Cancelling n first gives the result a tighter range.
      if (auto [whole, rest] = sum.divideBy(varying); !isRemainder && rest.isZero())
        return quotient(whole, factor);
      Sum high = divide(quotient(sum, factor), varying, isRemainder);
      return isRemainder ? remainder(sum, factor).add(high, factor) : high;
    }
    // (a n + b) / n  ->  a + b / n
    auto [whole, rest] = sum.divideBy(divisor);
    if (range(rest).min < 0)
      std::tie(whole, rest) = std::pair(Sum(), sum);
    if (range(rest).within(std::max<int64_t>(range(divisor).min, 1)))
      return isRemainder ? rest : whole;
    Index a = toIndex(rest), b = toIndex(divisor);
    return isRemainder ? Sum::of(a % b) : whole.add(Sum::of(a.floorDiv(b)));
  }

  /// Merges adjacent digits of the same number, which undoes a delinearization. Such pairs arise
  /// whenever the coordinates of a reshape are turned back into an address:
  ///
  ///   4 (a / 4) + a % 4      ->  a
  ///   4 (a / 4 % 3) + a % 4  ->  a % 12
  Sum recombine(const Sum &sum) const {
    for (auto [low, scale] : sum.terms) {
      auto division = matchDivision(low, Kind::Mod);
      if (!division || sum.terms.size() < 2)
        continue;
      int64_t radix = division->second;
      Sum whole = toSum(division->first);
      Index carry = quotient(whole, radix).asAtom();
      for (auto [high, coefficient] : sum.terms) {
        if (!carry || coefficient != scale * radix || high == low)
          continue;
        Sum rest = sum;
        rest.add(Sum::of(low), -scale).add(Sum::of(high), -coefficient);
        // The first rule: the high digit is the whole quotient.
        if (high == carry)
          return recombine(rest.add(whole, scale));
        // The second rule: the high digit is a remainder of the quotient, possibly plus other
        // terms.
        auto outer = matchDivision(high, Kind::Mod);
        if (!outer)
          continue;
        Sum digit = toSum(outer->first);
        if (digit.coefficientOf(carry) != 1)
          continue;
        Sum joined = Sum(whole).add(digit.add(Sum::of(carry), -1), radix);
        if (!canDivide(joined, radix * outer->second))
          continue;
        Sum merged = remainder(joined, radix * outer->second);
        if (merged.terms.size() == 1)
          return recombine(rest.add(merged, scale));
      }
    }
    return sum;
  }

  const IndexSpace &space;
};

} // namespace

Index IndexSpace::simplify(Index index) const {
  Simplifier simplifier(*this);
  return simplifier.toIndex(simplifier.toSum(index));
}

} // namespace pumice

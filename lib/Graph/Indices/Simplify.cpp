// Brings indices to a normal form: a sum of products, in which ranges and divisibility have removed
// all the divisions that they can.

#include "pumice/Graph/Indices/Index.h"

namespace pumice {
namespace {

using Kind = AffineExprKind;

/// The operands of `index`, if it divides by a constant or takes a constant's remainder.
std::optional<std::pair<Index, int64_t>> matchDivision(Index index, Kind kind) {
  if (index.getKind() != kind)
    return std::nullopt;
  auto binary = cast<AffineBinaryOpExpr>(index);
  if (std::optional<int64_t> divisor = constantOf(binary.getRHS()))
    return {{binary.getLHS(), *divisor}};
  return std::nullopt;
}

/// A key that orders expressions by their newest variable, then by structure.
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

bool isOlder(Index a, Index b) { return sortKey(a) < sortKey(b); }

/// Of an atom, in order.
Coordinates factorsOf(Index atom) {
  if (atom.getKind() != Kind::Mul)
    return {atom};
  Coordinates factors = factorsOf(cast<AffineBinaryOpExpr>(atom).getLHS());
  factors.append(factorsOf(cast<AffineBinaryOpExpr>(atom).getRHS()));
  llvm::sort(factors, isOlder);
  return factors;
}

/// constant + the sum of coefficient * atom. An atom is a variable, a symbol, a quotient, a
/// remainder or a product of those.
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
    llvm::sort(factors, isOlder);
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

  /// The terms that are multiples of `divisor`, divided by it.
  Sum multiplesOf(Term divisor) const {
    Sum quotient;
    Coordinates needed = factorsOf(divisor.atom);
    for (auto [atom, coefficient] : terms) {
      Coordinates factors = factorsOf(atom), rest;
      std::ranges::set_difference(factors, needed, std::back_inserter(rest), isOlder);
      if (rest.size() + needed.size() == factors.size() && coefficient % divisor.coefficient == 0)
        quotient.add(ofProduct(rest), coefficient / divisor.coefficient);
    }
    return quotient;
  }

  /// Gives (whole, rest) such that this is whole * divisor + rest, for a divisor that has terms.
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

  /// The atom, if there is nothing else.
  Index asAtom() const {
    return terms.size() == 1 && terms[0].coefficient == 1 && constant == 0 ? terms[0].atom
                                                                           : Index();
  }

  int64_t coefficientOf(Index atom) const {
    const Term *term = llvm::find_if(terms, [&](Term term) { return term.atom == atom; });
    return term == terms.end() ? 0 : term->coefficient;
  }

  /// Gives (high, low) such that this is factor * high + low.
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
    std::ranges::sort(sum.terms, isOlder, &Sum::Term::atom);
    Index index = space.constant(0);
    for (auto [atom, coefficient] : sum.terms)
      index = index + atom * coefficient;
    return index + sum.constant;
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

  /// Kernels compute in 32 bits. Sums and products may wrap around on the way, but no dividend may.
  bool canDivide(const Sum &sum, int64_t divisor) const {
    auto [min, max] = range(sum.split(divisor).second);
    return max - std::min<int64_t>(min, 0) <= INT32_MAX;
  }

  /// The quotient, if it is the same for every value of `sum`.
  std::optional<int64_t> fixedQuotient(const Sum &sum, int64_t divisor) const {
    auto [min, max] = range(sum);
    if (floorDiv(min, divisor) != floorDiv(max, divisor))
      return std::nullopt;
    return floorDiv(min, divisor);
  }

  /// sum = factor * high + low, where the factor divides the divisor and 0 <= low < factor.
  struct Digits {
    int64_t factor;
    Sum high, low;
  };
  std::optional<Digits> findDigits(const Sum &sum, int64_t divisor) const {
    // A sum may have hundreds of terms, but they share few factors with the divisor.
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

  Sum quotient(const Sum &sum, int64_t divisor) const {
    auto [whole, rest] = sum.split(divisor);
    if (std::optional<int64_t> fixed = fixedQuotient(rest, divisor))
      return whole.add({{}, *fixed});
    // (4a + b) / 12  ->  a / 3, where b < 4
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

  Sum remainder(const Sum &sum, int64_t divisor) const {
    Sum rest = sum.split(divisor).second;
    if (std::optional<int64_t> fixed = fixedQuotient(rest, divisor))
      return rest.add({{}, *fixed}, -divisor);
    // (4a + b) % 12  ->  4 (a % 3) + b, where b < 4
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

  /// By a divisor that varies.
  Sum divide(const Sum &sum, const Sum &divisor, bool isRemainder) const {
    // a / (4 n)  ->  a / 4 / n,  and  a % (4 n)  ->  4 (a / 4 % n) + a % 4
    int64_t factor = divisor.constant;
    for (Sum::Term term : divisor.terms)
      factor = std::gcd(factor, term.coefficient);
    if (factor > 1) {
      Sum varying = divisor.split(factor).first;
      // a n / (4 n)  ->  a / 4, whose range is that of a alone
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

  /// Undoes a delinearization:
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
        if (high == carry)
          return recombine(rest.add(whole, scale));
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

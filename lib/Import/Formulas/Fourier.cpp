#include "Fourier.h"

#include "Elements.h"

#include <complex>
#include <numbers>

namespace pumice::onnx {
namespace {

using Complex = std::complex<double>;

/// A transform whose matrix has at most this many elements (2 MiB) is a single matmul. That covers
/// speech frames of 400 and 512 real samples.
constexpr int64_t kMaxMatrixElements = 1 << 19;
/// From this length and this many multiply-adds on, folding a real signal saves more than its
/// dispatch and its traffic cost.
constexpr int64_t kLeastFoldedLength = 128, kLeastFoldedWork = 1 << 25;

/// Returns exp(-2 pi i * phase / period), or its conjugate for an inverse transform. Multiples of
/// 90 degrees are exact, so that terms that should cancel do.
Complex twiddle(int64_t phase, int64_t period, bool isInverse) {
  int64_t quarters = phase % period * 4;
  double rest = static_cast<double>(quarters % period) / static_cast<double>(period);
  Complex root = std::polar(1.0, rest * std::numbers::pi / 2);
  for (int64_t turn = 0; turn < quarters / period; ++turn)
    root *= Complex(0, 1);
  return isInverse ? root : std::conj(root);
}

/// Builds a complex constant of shape [rows, 2 * columns], with real and imaginary parts
/// interleaved.
Tensor tabulate(graph::Builder &g, int64_t rows, int64_t columns,
                function_ref<Complex(int64_t row, int64_t column)> element) {
  std::vector<float> parts;
  for (int64_t row : llvm::seq(rows))
    for (int64_t column : llvm::seq(columns)) {
      Complex value = element(row, column);
      parts.push_back(static_cast<float>(value.real()));
      parts.push_back(static_cast<float>(value.imag()));
    }
  return g.constant({rows, 2 * columns}, g.f32, ArrayRef(parts));
}

/// Multiplies complex tensors, whose last axis holds the real and imaginary parts.
Tensor multiply(Tensor a, Tensor b) {
  graph::Builder &g = a.getBuilder();
  auto part = [&](int64_t which) { return g.slice(b, b.rank() - 1, which, 1); };
  Tensor signs = g.cast(g.integers({-1, 1}), g.f32);
  return a * part(0) + g.slice(a, a.rank() - 1, 1, 2, -1) * (part(1) * signs);
}

Tensor padTo(Tensor x, const Extent &samples, const Extent &parts) {
  graph::Builder &g = x.getBuilder();
  return g.view(x, {x.extent(0), samples, parts}, g.axes(3), graph::scalarAttr(g.f32, 0));
}

Tensor byMatrix(Tensor x, const FourierTransform &transform) {
  graph::Builder &g = x.getBuilder();
  int64_t parts = x.extent(2).bound(), rows = x.extent(1).bound() * parts;
  Tensor matrix = tabulate(g, rows, transform.bins, [&](int64_t row, int64_t bin) {
    Complex unit = row % parts == 0 ? Complex(1, 0) : Complex(0, 1);
    return unit * twiddle(row / parts * bin, transform.length, transform.isInverse);
  });
  Tensor y = g.matmul(g.reshape(x, {x.extent(0), rows}), matrix);
  return g.reshape(y, {x.extent(0), transform.bins, 2});
}

/// Transforms real signals of an even length n with a quarter of byMatrix()'s multiplications. The
/// samples j, n - j, n/2 - j and n/2 + j meet the same cosine and the same sine, but for their
/// signs. Those depend on the part, real or imaginary, and on the parity of the bin. So each signal
/// is folded in four ways, and each way has a matrix of its own.
Tensor byFoldedMatrices(Tensor x, const FourierTransform &transform) {
  graph::Builder &g = x.getBuilder();
  int64_t n = transform.length, rows = n / 4 + 1, columns = ceilDiv(transform.bins, 2);
  // Way 2 * parity + part gives that part of the bins of that parity.
  std::vector<float> factors;
  for (int64_t way : llvm::seq(4))
    for (int64_t j : llvm::seq(rows))
      for (int64_t column : llvm::seq(columns)) {
        Complex value = twiddle(j * (2 * column + way / 2), n, transform.isInverse);
        // At both ends of the quarter, the four samples are two samples twice.
        value *= j == 0 || 4 * j == n ? 0.5 : 1;
        factors.push_back(static_cast<float>(way % 2 == 0 ? value.real() : value.imag()));
      }
  Tensor matrices = g.constant({4, rows, columns}, g.f32, ArrayRef(factors));

  Coordinates at = g.axes(3);
  Index zero = at[0] * 0, j = at[2];
  auto sample = [&](Index place) {
    return g.view(x, {4, x.extent(0), rows}, {at[1], place, zero});
  };
  Tensor byPart = g.reshape(g.cast(g.integers({1, -1, 1, -1}), g.f32), {4, 1, 1});
  Tensor byBoth = g.reshape(g.cast(g.integers({1, -1, -1, 1}), g.f32), {4, 1, 1});
  Tensor folded = sample(j) + byPart * sample((n - j) % n) +
                  byBoth * (sample(n / 2 - j) + byPart * sample(n / 2 + j));
  return g.view(g.matmul(folded, matrices), {x.extent(0), transform.bins, 2},
                {at[1] % 2 * 2 + at[2], at[0], at[1].floorDiv(2)});
}

/// Applies one step of the Cooley-Tukey algorithm, viewing the signal as a matrix with `rows` rows:
///
/// 1. Transform each column.
/// 2. Multiply by the twiddle factors.
/// 3. Transform each row, and transpose the result.
Tensor byCooleyTukey(Tensor x, const FourierTransform &transform, int64_t rows) {
  graph::Builder &g = x.getBuilder();
  Extent batch = x.extent(0);
  int64_t columns = transform.length / rows, bins = ceilDiv(transform.bins, rows);
  auto swapped = [&](Tensor y) { return g.transpose(y, {0, 2, 1, 3}); };
  auto alongThird = [&](Tensor y, int64_t length, int64_t kept) {
    Tensor lines = g.reshape(y, {batch * y.extent(1), length, y.extent(3)});
    return g.reshape(fourier(lines, {length, kept, transform.isInverse}),
                     {batch, y.extent(1), kept, 2});
  };
  Tensor twiddles = tabulate(g, columns, rows, [&](int64_t column, int64_t row) {
    return twiddle(column * row, transform.length, transform.isInverse);
  });
  Tensor y =
      g.reshape(padTo(x, transform.length, x.extent(2)), {batch, rows, columns, x.extent(2)});
  y = multiply(alongThird(swapped(y), rows, rows), g.reshape(twiddles, {columns, rows, 2}));
  y = swapped(alongThird(swapped(y), columns, bins));
  return g.slice(g.reshape(y, {batch, bins * rows, 2}), 1, 0, transform.bins);
}

/// The tables of Bluestein's algorithm, with chirp(i) = twiddle(i^2, 2 * length).
struct Chirps {
  /// The chirp at each sample and at each bin.
  Tensor samples, bins;
  /// Its conjugate at each distance below the length, from either end of the padded signal.
  Tensor response;
};

int64_t paddedLength(int64_t length) {
  return static_cast<int64_t>(llvm::PowerOf2Ceil(2 * length - 1));
}

Chirps tabulateChirps(graph::Builder &g, const FourierTransform &transform) {
  int64_t length = transform.length, padded = paddedLength(length);
  auto chirp = [&](int64_t i) { return twiddle(i * i, 2 * length, transform.isInverse); };
  auto chirps = [&](int64_t count) {
    return tabulate(g, count, 1, [&](int64_t i, int64_t) { return chirp(i); });
  };
  Tensor response = tabulate(g, padded, 1, [&](int64_t i, int64_t) {
    int64_t distance = std::min(i, padded - i);
    return distance < length ? std::conj(chirp(distance)) / static_cast<double>(padded) : Complex();
  });
  return {chirps(length), chirps(transform.bins), response};
}

/// Has each run compute the tables. The phases are reduced in integers, where that is exact.
Chirps computeChirps(graph::Builder &g, const Extent &length, const Extent &bins, bool isInverse) {
  int64_t padded = paddedLength(length.bound());
  Tensor count = g.integer(length);
  auto column = [&](const Extent &rows) { return g.index({rows, 1}, g.axes(1)[0], g.i64); };
  auto chirp = [&](Tensor i, bool isConjugate) {
    Tensor phase = g.cast(remainder(i * i, count * 2.0) - count, g.f32);
    Tensor angle = phase / g.cast(count, g.f32) * std::numbers::pi;
    // The angle is half a turn short, which negates both parts.
    Tensor sine = g.map(Function::Sin, angle);
    return g.concat({-g.map(Function::Cos, angle), isInverse == isConjugate ? sine : -sine}, 1);
  };
  Tensor distance = min(column(padded), static_cast<double>(padded) - column(padded));
  return {chirp(column(length), false), chirp(column(bins), false),
          select(less(distance, count), chirp(distance, true) / static_cast<double>(padded), 0.0)};
}

/// Applies Bluestein's algorithm, for lengths that are prime or vary. Since
/// 2jk = j^2 + k^2 - (k - j)^2, any transform is a convolution with a chirp, which transforms of a
/// power-of-two length can compute.
Tensor byBluestein(Tensor x, const Chirps &chirps) {
  graph::Builder &g = x.getBuilder();
  int64_t padded = chirps.response.extent(0).bound();
  Extent bins = chirps.bins.extent(0);
  Tensor y = multiply(padTo(x, chirps.samples.extent(0), 2), chirps.samples);
  y = multiply(fourier(y, {padded, padded}),
               fourier(g.reshape(chirps.response, {1, padded, 2}), {padded, padded}));
  y = fourier(y, {padded, bins.bound(), /*isInverse=*/true});
  return multiply(g.slice(y, 1, 0, bins), chirps.bins);
}

} // namespace

Tensor fourier(Tensor x, const FourierTransform &transform) {
  if (x.extent(1).bound() > transform.length)
    x = padTo(x, transform.length, x.extent(2));
  else if (!x.extent(1).isFixed())
    x = padTo(x, x.extent(1).bound(), x.extent(2));
  int64_t elements = x.extent(1).bound() * x.extent(2).bound() * transform.bins * 2;
  bool canFold = x.extent(1) == transform.length && x.extent(2) == 1 && transform.length % 2 == 0 &&
                 transform.length >= kLeastFoldedLength;
  if (elements <= kMaxMatrixElements)
    return canFold && x.extent(0).bound() * elements >= kLeastFoldedWork
               ? byFoldedMatrices(x, transform)
               : byMatrix(x, transform);
  auto rows = static_cast<int64_t>(std::sqrt(transform.length));
  while (transform.length % rows != 0)
    --rows;
  return rows > 1 ? byCooleyTukey(x, transform, rows)
                  : byBluestein(x, tabulateChirps(x.getBuilder(), transform));
}

Tensor fourier(Tensor x, const Extent &length, const Extent &bins, bool isInverse) {
  if (length.isFixed())
    return fourier(x, {length.bound(), bins.bound(), isInverse});
  return byBluestein(x, computeChirps(x.getBuilder(), length, bins, isInverse));
}

} // namespace pumice::onnx

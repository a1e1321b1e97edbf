package org.pumice;

import java.util.Map;

/**
 * A model with fixed inputs and outputs, which it keeps alive. The inputs' buffers are read at the
 * start of each run. Kernels use tensors in place, so a run that fails may have changed those.
 */
public final class Binding extends Handle {
  private final Arguments arguments;

  Binding(long address, Arguments arguments, Loans loans) {
    super(address, Native::bindingRelease, loans);
    this.arguments = arguments;
  }

  /** Returns the outputs' actual shapes. */
  public Map<String, long[]> run() {
    call(Native::bindingRun);
    return arguments.getShapes();
  }

  public Submission submit() {
    try (Loans loans = new Loans()) {
      return new Submission(Native.bindingSubmit(loans.lend(this)), arguments, loans);
    }
  }
}

package org.pumice;

import java.util.Map;
import java.util.concurrent.TimeUnit;

/**
 * A run that may still be under way. Closing it without {@link #await} lets the run go on, but its
 * buffers may never get the outputs. If the run then fails, the model's next call throws that.
 */
public final class Submission extends Handle {
  private final Arguments arguments;

  Submission(long address, Arguments arguments, Loans loans) {
    super(address, Native::submissionRelease, loans);
    this.arguments = arguments;
  }

  /** Returns whether the run is over, so that {@link #await} would not wait for the device. */
  public boolean isDone() {
    return waitFor(0, TimeUnit.SECONDS);
  }

  /** Waits for at most this time, and returns whether the run is over. */
  public boolean waitFor(long time, TimeUnit unit) {
    double seconds = Math.max(unit.toNanos(time), 0) / 1e9;
    return query(submission -> Native.submissionPoll(submission, seconds));
  }

  /** Returns the outputs' actual shapes once the outputs are written, or throws what went wrong. */
  public Map<String, long[]> await() {
    call(Native::submissionWait);
    return arguments.getShapes();
  }

  /**
   * Stops the run before its next segment, and does not wait. {@link #await} then throws a {@link
   * PumiceException.Cancelled}, unless the device had the last segment already.
   */
  public void cancel() {
    call(Native::submissionCancel);
  }
}

package org.pumice;

import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.LongStream;

/**
 * A module that is ready to run. Calls from several threads are serialized.
 *
 * <p>Inputs and outputs are maps by name. A value is a {@link Tensor}, or a direct ByteBuffer, of
 * which the bytes from its position to its limit count. An input can also be a {@link Shaped} or a
 * {@link FrameGeometry}. An output that is not named is left out.
 */
public final class Model extends Handle {
  /** False if the module has several entry points, and this handle stands for none of them. */
  private final boolean canRun;
  private final List<Port> inputs;
  private final List<Port> outputs;

  Model(long address, boolean canRun) {
    super(address, Native::modelRelease);
    this.canRun = canRun;
    inputs = readPorts(address, true);
    outputs = readPorts(address, false);
  }

  public List<Port> getInputs() {
    return inputs;
  }

  public List<Port> getOutputs() {
    return outputs;
  }

  /** Returns the outputs' actual shapes. Their elements are dense at the start of each buffer. */
  public Map<String, long[]> run(Map<String, ?> inputs, Map<String, ?> outputs) {
    try (Loans loans = new Loans()) {
      long model = loans.lend(this);
      Arguments arguments = arrange(inputs, outputs, loans);
      Native.modelRun(model, arguments.inputs, arguments.outputs);
      return arguments.getShapes();
    }
  }

  /** Starts a run. The inputs' buffers are free again when this returns. */
  public Submission submit(Map<String, ?> inputs, Map<String, ?> outputs) {
    return query(model -> {
      try (Loans loans = new Loans()) {
        Arguments arguments = arrange(inputs, outputs, loans);
        long submission = Native.modelSubmit(model, arguments.inputs, arguments.outputs);
        return new Submission(submission, arguments, loans);
      }
    });
  }

  /** Fixes the inputs and outputs for many runs, in which kernels use the tensors in place. */
  public Binding bind(Map<String, ?> inputs, Map<String, ?> outputs) {
    return query(model -> {
      try (Loans loans = new Loans()) {
        Arguments arguments = arrange(inputs, outputs, loans);
        long binding = Native.modelBind(model, arguments.inputs, arguments.outputs);
        return new Binding(binding, arguments, loans);
      }
    });
  }

  public List<String> getEntryNames() {
    return query(model -> {
      List<String> names = new ArrayList<>();
      for (int index = 0; index < Native.modelCountEntries(model); ++index) {
        names.add(Native.readText(Native.modelGetEntryName(model, index)));
      }
      return names;
    });
  }

  /** Returns another handle on this model, whose ports and runs are those of one entry point. */
  public Model entry(String name) {
    try (Loans loans = new Loans()) {
      return new Model(Native.modelGetEntry(loans.lend(this), loans.lend(name)), true);
    }
  }

  /** Returns a model that shares the weights, has a fresh state, and can run at the same time. */
  public Model copy() {
    return query(model -> new Model(Native.modelClone(model), canRun));
  }

  public Memory getMemory() {
    return new Memory(query(Native::modelGetMemory));
  }

  /** Frees the arena until the next run. The weights, the state and any bindings stay. */
  public void releaseArena() {
    call(Native::modelReleaseArena);
  }

  /** Returns how many positions the caches hold. */
  public long getLength() {
    return query(Native::modelGetLength);
  }

  /** Empties the caches, and makes any other state zeros. */
  public void reset() {
    call(Native::modelReset);
  }

  /** Keeps only the caches' first positions. */
  public void truncate(long length) {
    call(model -> Native.modelTruncate(model, length));
  }

  /** Copies the state to the host. No other thread should run the model meanwhile. */
  public Map<String, StateTensor> getState() {
    long state = query(Native::modelGetState);
    try {
      Map<String, StateTensor> tensors = new LinkedHashMap<>();
      for (int index = 0; index < Native.stateCountTensors(state); ++index) {
        long[] fields = Native.stateGetTensor(state, index);
        tensors.put(Native.readText(fields[0]),
            new StateTensor(Native.readBytes(fields[4], fields[5]),
                Element.values()[(int) fields[1]], Native.readLongs(fields[3], fields[2])));
      }
      return tensors;
    } finally {
      Native.stateRelease(state);
    }
  }

  /** Replaces the whole state. The caches' lengths follow from the shapes. */
  public void setState(Map<String, StateTensor> state) {
    try (Loans loans = new Loans()) {
      LongStream.Builder fields = LongStream.builder();
      state.forEach((name, tensor) -> {
        long[] shape = tensor.getShape();
        Loans.Span data = loans.lendToRead("the state '" + name + "'", tensor.getData());
        fields.add(loans.lend(name)).add(tensor.getElement().ordinal());
        fields.add(shape.length).add(loans.lend(shape)).add(data.address).add(data.bytes);
      });
      Native.modelSetState(loans.lend(this), fields.build().toArray());
    }
  }

  /** Restarts the random numbers. A new model is as after a seed of 0. */
  public void seed(long seed) {
    call(model -> Native.modelSeed(model, seed));
  }

  private Arguments arrange(Map<String, ?> inputs, Map<String, ?> outputs, Loans loans) {
    if (!canRun) {
      throw new PumiceException.BadInput(
          "the model has several entry points\n  give entry() one of " + getEntryNames());
    }
    return new Arguments(this, inputs, outputs, loans);
  }

  private static List<Port> readPorts(long model, boolean isInput) {
    List<Port> ports = new ArrayList<>();
    for (int index = 0; index < Native.modelCountPorts(model, isInput); ++index) {
      ports.add(new Port(Native.modelGetPort(model, isInput, index)));
    }
    return Collections.unmodifiableList(ports);
  }
}

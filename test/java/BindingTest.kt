// test_binding.py runs this with a folder of modules, and with the names of the cases.

import com.example.camera.Classifier
import com.example.camera.Plane
import java.io.File
import java.io.RandomAccessFile
import java.lang.ref.WeakReference
import java.nio.ByteBuffer
import java.nio.ByteOrder
import java.nio.channels.FileChannel
import java.util.concurrent.Callable
import java.util.concurrent.CountDownLatch
import java.util.concurrent.Executors
import java.util.concurrent.TimeUnit
import org.pumice.*

fun floats(vararg values: Number): ByteBuffer =
    Pumice.allocate(4 * values.size).also { it.asFloatBuffer().put(values.map(Number::toFloat).toFloatArray()) }

fun ByteBuffer.toInts(count: Int = remaining() / 4) = List(count) { getFloat(position() + 4 * it).toInt() }

fun expect(actual: Any?, expected: Any?) = check(actual == expected) { "$actual is not $expected" }

inline fun <reified T : Throwable> expectFailure(fragment: String, body: () -> Unit) {
    val failure = runCatching(body).exceptionOrNull()
    check(failure is T && fragment in failure.message.orEmpty()) { "$failure lacks '$fragment'" }
}

fun onThreads(count: Int, body: (Int) -> Unit) {
    val threads = Executors.newFixedThreadPool(count)
    try {
        threads.invokeAll(List(count) { Callable { body(it) } }).forEach { it.get() }
    } finally {
        threads.shutdown()
    }
}

class Cases(private val folder: File, private val device: Device) {
    private val module = { name: String -> CompiledModule.open(File(folder, "$name.pumice")) }
    private val load = { name: String -> module(name).use(device::load) }
    private val inputs = mapOf("x" to floats(1, 2, 3, 4, 5, 6, 7, 8), "step" to floats(10))
    private val counting = { n: Long -> mapOf("n" to Pumice.allocate(8).putLong(0, n), "x" to floats(0)) }

    fun describesItself() = load("add").use { model ->
        check(Device.isAvailable() && Regex("""\d+\.\d+\.\d+""").matches(Pumice.getVersion()))
        check(device.name.isNotEmpty() && device.driverId != 0 && device.driverVersion != 0)
        expect(model.inputs.toString(), "[x: FLOAT32[4, 2], step: FLOAT32[1]]")
        expect(model.outputs[0].minShape.toList(), listOf(1L, 2L))
        expect(module("add").use { it.metadata }, mapOf("étiquette 🪨" to "a\u0000b"))
    }

    fun runsOnPartsOfBuffersWithSizesThatVary() = load("add").use { model ->
        val x = floats(0, 1, 2, 0).position(4).limit(12)
        val sum = model.outputs[0].allocate()
        val shapes = model.run(inputs + ("x" to Shaped(x, 1, 2)), mapOf("sum" to sum))
        expect(shapes.getValue("sum").toList(), listOf(1L, 2L))
        expect(sum.toInts(2), listOf(11, 12))
        expect(x.position(), 4)
    }

    fun opensModulesFromMemoryAndFromRanges() {
        val file = File(folder, "assets")
        val bytes = file.readBytes()
        CompiledModule.read(Pumice.allocate(bytes.size).put(bytes).position(12)).use(device::load).close()
        val ranged = RandomAccessFile(file, "r").use {
            val descriptor = File("/proc/self/fd").listFiles()!!.first { it.canonicalFile == file.canonicalFile }
            CompiledModule.open(descriptor.name.toInt(), 12, bytes.size - 12L)
        }
        ranged.use(device::load).use { expect(it.inputs.size, 2) }
        expectFailure<PumiceException.BadInput>("uncompressed") { CompiledModule.open(0, 0, -1) }
        expectFailure<PumiceException.BadInput>("/🪨.pumice") { module("🪨") }
        expectFailure<PumiceException.BadInput>("has a NUL") { module("add.pumice\u0000") }
    }

    fun refusesWrongArguments() = load("add").use { model ->
        val refuse = { fragment: String, x: Any?, sum: Any? ->
            expectFailure<PumiceException.BadInput>(fragment) { model.run(inputs + ("x" to x), mapOf("sum" to sum)) }
        }
        val x = inputs.getValue("x")
        refuse("needs 32 bytes", floats(1), null)
        refuse("needs 32 bytes", x, floats(1))
        refuse("needs 32 bytes", x, floats())
        refuse("direct", ByteBuffer.allocate(32), null)
        refuse("writable", x, Pumice.allocate(32).asReadOnlyBuffer())
        refuse("has 2 axes", Shaped(x, 8), null)
        refuse("cannot be", Shaped(x, -1, 2), null)
        refuse("is missing", null, null)
        refuse("is a float[]", FloatArray(8), null)
        expectFailure<PumiceException.BadInput>("no output 'z'") { model.run(inputs, mapOf("z" to x)) }
        expectFailure<PumiceException.Unsupported>("only Android") { device.importHardwareBuffer(x, Element.UINT8, 4) }
    }

    fun refusesClosedHandles() = load("add").use { model ->
        val tensor = device.createTensor(Element.FLOAT32, 1)
        val copy = model.copy()
        repeat(2) { listOf(tensor, copy).forEach(AutoCloseable::close) }
        expectFailure<IllegalStateException>("Tensor is closed") { model.run(inputs + ("step" to tensor), mapOf<String, Any>()) }
        expectFailure<IllegalStateException>("Model is closed") { copy.run(inputs, mapOf<String, Any>()) }
        expectFailure<IllegalStateException>("Model is closed") { module("add").use { device.load(it, copy, null) } }
    }

    fun bindsTensorsAndImportedMemory() {
        val pages = RandomAccessFile(File(folder, "pages"), "rw").use {
            it.channel.map(FileChannel.MapMode.READ_WRITE, 0, 65536).order(ByteOrder.nativeOrder())
        }
        val x = device.createTensor(Element.FLOAT32, 4, 2)
        val binding = device.importMemory(pages, Element.FLOAT32, 4, 2).use { twice ->
            load("add").use { it.bind(inputs + ("x" to x), mapOf("twice" to twice)) }
        }
        x.use { it.write(inputs.getValue("x")) }
        System.gc()
        binding.use { it.submit().use(Submission::await) }
        expect(pages.toInts(8), List(8) { 2 * it + 2 })
    }

    fun keepsTheBuffersOfAForgottenSubmission() = load("count").use { model ->
        val output = WeakReference(floats(0).also { model.submit(counting(3), mapOf("y" to it)) })
        System.gc()
        // The model's next call delivers the output.
        model.reset()
        expect(output.get()?.toInts(), listOf(3))
    }

    fun copiesTensors() = device.createTensor(Element.FLOAT32, longArrayOf(1, 4), "global.texture").use { image ->
        device.createTensor(Element.FLOAT32, 1, 4).use {
            it.write(floats(1, 2, 3, 4))
            image.copyFrom(it)
        }
        expect(Pumice.allocate(16).also(image::read).toInts(), listOf(1, 2, 3, 4))
        expectFailure<PumiceException.BadInput>("needs 16 bytes") { image.read(floats(1)) }
        device.waitSyncFile(device.exportSyncFile())
    }

    fun followsAndCancelsALoad() = module("add").use { add ->
        val shares = mutableListOf<Double>()
        device.load(add) { shares.add(it) }.close()
        expect(listOf(shares.first(), shares.last()), listOf(0.0, 1.0))
        expectFailure<PumiceException.Cancelled>("load") { device.load(add) { it < 1 } }
        expectFailure<ArithmeticException>("mine") { device.load(add) { throw ArithmeticException("mine") } }
    }

    fun sharesAndReleasesTheArena() = load("add").use { first ->
        module("count").use { device.load(it, first, null) }.use { second ->
            check(first.memory.arena > 0)
            first.releaseArena()
            expect(first.memory.arena, 0L)
            val y = floats(0)
            second.run(counting(3), mapOf("y" to y))
            expect(y.toInts(), listOf(3))
        }
    }

    fun cancelsARunFromAnotherThread() = load("count").use { model ->
        val y = floats(0)
        model.submit(counting(1L shl 30), mapOf("y" to y)).use { submission ->
            check(!submission.isDone && !submission.waitFor(10, TimeUnit.MILLISECONDS))
            onThreads(2) {
                if (it == 0) expectFailure<PumiceException.Cancelled>("run") { submission.await() }
                else submission.cancel()
            }
        }
        model.submit(counting(5), mapOf("y" to y)).use(Submission::await)
        expect(y.toInts(), listOf(5))
    }

    fun keepsStateAcrossEntryPoints() = load("entries").use { model ->
        expect(model.entryNames, listOf("append", "draw"))
        expectFailure<PumiceException.BadInput>("several entry points") { model.run(inputs, inputs) }
        model.entry("append").use { append ->
            val add = { n: Int -> floats(0, 0).also { append.run(mapOf("row" to floats(n, 1)), mapOf("total" to it)) }.toInts() }
            listOf(1, 2).forEach { add(it) }
            val saved = model.state
            expect(saved.getValue("past").data.toInts(), listOf(1, 1, 2, 1))
            model.truncate(1)
            expect(add(10), listOf(11, 2))
            model.reset()
            expect(model.length, 0L)
            model.state = saved
            expect(add(100), listOf(103, 3))
            expectFailure<PumiceException.BadInput>("must be float32[0..8, 2]") {
                model.state = mapOf("past" to StateTensor(floats(1), Element.FLOAT32, 1))
            }
        }
        model.entry("draw").use { entry ->
            val draw = { floats(0, 0, 0, 0).also { entry.run(mapOf("x" to floats(0, 0, 0, 0)), mapOf("y" to it)) } }
            val (first, second, again) = listOf(true, false, true).map { if (it) model.seed(7); draw() }
            check(first != second && first == again)
        }
    }

    fun servesThreadsUntilOneClosesTheModel() {
        val model = load("add")
        val running = CountDownLatch(7)
        onThreads(8) { thread ->
            if (thread == 0) {
                running.await()
                model.close()
                return@onThreads
            }
            val sum = model.outputs[0].allocate()
            expectFailure<IllegalStateException>("Model is closed") {
                try {
                    for (step in generateSequence(thread) { it + 8 }) {
                        model.submit(inputs + ("step" to floats(step)), mapOf("sum" to sum)).use(Submission::await)
                        expect(sum.toInts(), List(8) { it + 1 + step })
                        if (step == thread + 80) running.countDown()
                    }
                } finally {
                    running.countDown()
                }
            }
        }
    }

    fun classifiesCameraFrames() = module("corners").use { Classifier(it, folder) }.use { classifier ->
        // A gray frame whose top left is red. U and V are views of one interleaved plane.
        val luma = Pumice.allocate(40 * 23 + 32)
        val chroma = Pumice.allocate(40 * 11 + 32)
        repeat(luma.limit()) { luma.put(it, 100) }
        repeat(chroma.limit()) { chroma.put(it, if (it % 2 == 0 && it % 40 < 16 && it / 40 < 6) -1 else -128) }
        val planes = listOf(
            Plane(luma, 40, 1),
            Plane(chroma.duplicate().position(1), 40, 2),
            Plane(chroma.duplicate().limit(chroma.limit() - 1), 40, 2),
        )
        expect(listOf(0, 90, 180, 270).map { classifier.classify(planes, 32, 24, it) }, listOf(0, 1, 3, 2))
        classifier.rest()
        expectFailure<PumiceException.BadInput>("does not fit") { classifier.classify(planes, 32, 24, 45) }
    }
}

fun main(arguments: Array<String>) = Device.open(null).use { device ->
    for (name in arguments.drop(1)) {
        runCatching { Cases::class.java.getMethod(name).invoke(Cases(File(arguments[0]), device)) }
            .onSuccess { println("passed $name") }
            .onFailure { println("failed $name: ${(it.cause ?: it).stackTraceToString()}") }
    }
}

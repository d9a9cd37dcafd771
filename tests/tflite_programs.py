"""Small TensorFlow programs, for what the real converter makes of them."""

import numpy as np
import tensorflow as tf


def weights(*shape):
    values = np.random.default_rng(shape).normal(size=shape) / np.sqrt(np.prod(shape[:-1]))
    return tf.constant(values, tf.float32)


def takes(*shapes):
    return tf.function(input_signature=[tf.TensorSpec(shape) for shape in shapes])


class Classifier(tf.Module):
    """With a dynamic batch and image size."""

    @takes([None, None, None, 3])
    def run(self, image):
        x = tf.nn.relu6(tf.nn.conv2d(image, weights(3, 3, 3, 48), 2, "SAME") + weights(48))
        y = tf.nn.depthwise_conv2d(x, weights(5, 5, 48, 1), [1, 1, 1, 1], "SAME")
        gate = tf.sigmoid(
            tf.nn.conv2d(tf.reduce_mean(y, [1, 2], True), weights(1, 1, 48, 48), 1, "SAME")
        )
        x = tf.nn.max_pool2d(x + y * gate, 2, 2, "SAME")
        return tf.nn.softmax(tf.reduce_mean(x, [1, 2]) @ weights(48, 24))


class Segmenter(tf.Module):
    @takes([1, 12, 10, 4])
    def run(self, image):
        x = tf.nn.leaky_relu(tf.nn.conv2d(image, weights(3, 3, 4, 32), 1, "SAME", dilations=2))
        small = tf.nn.avg_pool2d(x, 2, 2, "VALID")
        up = tf.nn.conv2d_transpose(small, weights(3, 3, 8, 32), [1, 12, 10, 8], 2)
        both = tf.concat([up, tf.image.resize(small, [12, 10])], 3)
        return tf.tanh(
            tf.nn.conv2d(
                tf.pad(both, [[0, 0], [1, 1], [1, 1], [0, 0]]), weights(3, 3, 40, 3), 1, "VALID"
            )
        )


class Attention(tf.Module):
    @takes([1, 6, 32])
    def run(self, x):
        centred = x - tf.reduce_mean(x, -1, True)
        x = centred * tf.math.rsqrt(tf.reduce_mean(centred * centred, -1, True) + 1e-3)
        heads = tf.transpose(tf.reshape(x @ weights(32, 96), [1, 6, 12, 8]), [0, 2, 1, 3])
        query, key, value = tf.split(heads, 3, 1)
        y = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) / 3) @ value
        return x + tf.reshape(tf.transpose(y, [0, 2, 1, 3]), [1, 6, 32])


class Recurrence(tf.Module):
    """A loop over a dynamic number of steps, which fills a tensor list."""

    @takes([None, 2, 5])
    def run(self, sequence):
        hidden = tf.zeros([2, 7])
        outputs = tf.TensorArray(tf.float32, tf.shape(sequence)[0], element_shape=[2, 7])
        for step in tf.range(tf.shape(sequence)[0]):
            hidden = tf.tanh(sequence[step] @ weights(5, 7) + hidden @ weights(7, 7))
            outputs = outputs.write(step, hidden)
        return outputs.stack(), hidden


class FixedRecurrence(Recurrence):
    @takes([4, 2, 5])
    def run(self, sequence):
        return Recurrence.run.python_function(self, sequence)


class Accumulator(tf.Module):
    """Variables that start from values of their own, and change inside a branch and a loop."""

    def __init__(self):
        self.total, self.calls = tf.Variable([1.0, 2.0, 3.0]), tf.Variable(10.0)

    @takes([3])
    def run(self, x):
        before = self.total.read_value()
        if x[0] > 0:
            self.total.assign_add(x)
        else:
            self.total.assign(self.total * 0.5)
        while tf.reduce_sum(x * x) < 20:
            x *= 2
            self.calls.assign_add(1)
        return before, self.total + x, self.calls + 0.5


class Spectrogram(tf.Module):
    @takes([2, 200])
    def run(self, samples):
        return tf.math.log(tf.abs(tf.signal.stft(samples, 32, 16)) + 1)

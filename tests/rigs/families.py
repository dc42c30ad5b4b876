"""One small model of each family, with the constraints on inputs that the real ones have."""

from tests.rigs.models import parse

_ONE = "int64[1] one = {1}, int64[1] two = {2}, int64[1] start = {0}"
_TEXT = """words = Gather(vocabulary, input_ids)
    shape = Shape(input_ids)
    length = Slice(shape, one, two)
    places = Slice(positions, start, length, start)
    text = Add(words, places)"""
_MASKED = """weight = Cast<to = 1>(attention_mask)
    column = Unsqueeze(weight, two)"""


def families():
    return {
        "encoder": parse(
            f"""(int64[batch,sequence] input_ids, int64[batch,sequence] attention_mask,
                 int64[batch,sequence] token_type_ids) => (float[] y) <{_ONE}> {{
                {_TEXT}
                kinds = Gather(types, token_type_ids)
                summed = Add(text, kinds)
                {_MASKED}
                y = Mul(summed, column) }}""",
            vocabulary=(11, 8),
            positions=(20, 8),
            types=(2, 8),
        ),
        "decoder": parse(
            f"""(int64[batch,sequence] input_ids, float[batch,past_sequence,8] past_key,
                 int64[batch,"past_sequence + sequence"] attention_mask, int64[batch,sequence] position_ids)
                => (float[] y) <{_ONE}> {{
                words = Gather(vocabulary, input_ids)
                places = Gather(positions, position_ids)
                text = Add(words, places)
                keys = Concat<axis = 1>(past_key, text)
                {_MASKED}
                y = Mul(keys, column) }}""",
            vocabulary=(11, 8),
            positions=(40, 8),
        ),
        "seq2seq": parse(
            f"""(int64[batch,decoder_sequence] input_ids, float[batch,encoder_sequence,hidden] encoder_hidden_states,
                 int64[batch,encoder_sequence] attention_mask) => (float[] y) <{_ONE}> {{
                queries = Gather(vocabulary, input_ids)
                projected = MatMul(encoder_hidden_states, w)
                {_MASKED}
                masked = Mul(projected, column)
                keys = Transpose<perm = [0, 2, 1]>(masked)
                y = MatMul(queries, keys) }}""",
            vocabulary=(11, 8),
            w=(12, 8),
        ),
        "cnn": parse(
            """(float[batch,channels,height,width] pixel_values) => (float[] y) {
                first = Conv<strides = [2, 2]>(pixel_values, k1)
                second = Conv<strides = [2, 2]>(first, k2)
                y = GlobalAveragePool(second) }""",
            k1=(4, 3, 7, 7),
            k2=(4, 4, 5, 5),
        ),
        "vit": parse(
            """(float[batch,channels,height,width] pixel_values) => (float[] y) <int64[3] flat = {0, 4, -1}> {
                patches = Conv<strides = [8, 8]>(pixel_values, kernel)
                row = Reshape(patches, flat)
                y = Add(row, positions) }""",
            kernel=(4, 3, 8, 8),
            positions=(1, 4, 36),
        ),
        "audio": parse(
            f"""(float[batch,samples] input_values) => (float[] y) <{_ONE}> {{
                wave = Unsqueeze(input_values, one)
                first = Conv<strides = [20]>(wave, k1)
                y = Conv<strides = [4]>(first, k2) }}""",
            k1=(2, 1, 40),
            k2=(2, 2, 19),
        ),
        "clip": parse(
            f"""(int64[text_batch,sequence] input_ids, float[image_batch,channels,height,width] pixel_values)
                => (float[] y) <{_ONE}, int64[3] flat = {{0, 8, -1}}> {{
                {_TEXT}
                sentence = ReduceMean<axes = [1], keepdims = 0>(text)
                patches = Conv<strides = [6, 6]>(pixel_values, kernel)
                row = Reshape(patches, flat)
                placed = Add(row, grid)
                picture = ReduceMean<axes = [2], keepdims = 0>(placed)
                y = Gemm<transB = 1>(sentence, picture) }}""",
            vocabulary=(11, 8),
            positions=(7, 8),
            kernel=(8, 3, 6, 6),
            grid=(1, 8, 9),
        ),
        "layout": parse(
            f"""(int64[batch,sequence] input_ids, int64[batch,sequence,4] bbox) => (float[] y)
                <{_ONE}, int64 left = {{0}}, int64 right = {{2}}> {{
                {_TEXT}
                x0 = Gather<axis = 2>(bbox, left)
                x1 = Gather<axis = 2>(bbox, right)
                width = Sub(x1, x0)
                where = Gather(coordinates, x0)
                how_wide = Gather(coordinates, width)
                y = Sum(text, where, how_wide) }}""",
            vocabulary=(11, 8),
            positions=(20, 8),
            coordinates=(30, 8),
        ),
        "unet": parse(
            """(float[batch,channels,height,width] sample, int64 timestep,
                float[batch,sequence,hidden] encoder_hidden_states) => (float[] y)
                <float[4] twice = {1, 1, 2, 2}, int64[2] last = {2, 3}> {
                skip = Conv<pads = [1, 1, 1, 1]>(sample, kernel)
                down = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(skip, kernel)
                up = Resize<mode = "nearest">(down, "", twice)
                noise = Gather(schedule, timestep)
                context = MatMul(encoder_hidden_states, w)
                pooled = ReduceMean<axes = [1], keepdims = 0>(context)
                bias = Unsqueeze(pooled, last)
                y = Sum(skip, up, noise, bias) }""",
            kernel=(4, 4, 3, 3),
            schedule=(100,),
            w=(10, 4),
        ),
        "vae": parse(
            """(float[batch,channels,height,width] latent_sample) => (float[] y) {
                wide = ConvTranspose<strides = [2, 2]>(latent_sample, kernel)
                y = Tanh(wide) }""",
            kernel=(4, 3, 2, 2),
        ),
    }

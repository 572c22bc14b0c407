"""Action recognition: labelled clips are resized, cropped, mirrored and normalised."""

SIDE, FRAMES = 32, 4


def pipeline(dali, file_root, training, batch_size=4):
    """Return a pipeline of clips as CFHW, with their labels and first frame numbers."""
    fn = dali.fn

    @dali.pipeline_def(batch_size=batch_size, num_threads=2, device_id=None, seed=7)
    def graph():
        clips, labels, firsts = fn.experimental.readers.video(
            file_root=file_root,
            sequence_length=FRAMES,
            stride=2,
            step=3,
            enable_frame_num=True,
            random_shuffle=training,
            initial_fill=64,
            name="Reader",
        )
        where = {}
        if training:
            where = {"crop_pos_x": fn.random.uniform(range=[0, 1]), "mirror": fn.random.coin_flip()}
        clips = fn.crop_mirror_normalize(
            fn.resize(clips, resize_shorter=SIDE + 4),
            crop=[SIDE, SIDE],
            mean=[110, 105, 100],
            std=[60, 58, 56],
            dtype=dali.types.FLOAT,
            output_layout="CFHW",
            **where,
        )
        return clips, labels, firsts

    return graph()

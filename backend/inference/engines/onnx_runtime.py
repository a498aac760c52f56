"""The CPU engine, on onnxruntime, in fp32."""

import numpy as np

from backend.geometry.types import Pixels
from backend.modelfile.layouts import Output
from backend.modelfile.load import Model
from backend.modelfile.session import INPUT_TYPES, cannot_run, open_session


class OnnxEngine:
    """May be called from several threads at once. Each call also uses `threads` - 1 shared helpers."""

    def __init__(self, model: Model, threads: int = 1) -> None:
        self._model = model
        self._session = open_session(model.path, threads)
        (self._input,) = self._session.get_inputs()
        self._output_name = self._session.get_outputs()[0].name
        fixed = self._input.shape[0]
        self.batch_size = fixed if isinstance(fixed, int) and fixed > 0 else 1
        self.label = "CPU (onnxruntime)"

    def __call__(self, tiles: Pixels, min_score: float = 0.0) -> Output:
        count, height, width, bands = tiles.shape
        images = np.zeros((self.batch_size, bands, height, width), np.float32)
        np.divide(tiles.transpose(0, 3, 1, 2), np.float32(255), out=images[:count])
        if self._model.standardisation:
            mean, deviation = np.array(self._model.standardisation, np.float32)[:, :, None, None]
            images = (images - mean) / deviation
        feed = {self._input.name: images.astype(INPUT_TYPES[self._input.type], copy=False)}
        try:
            (output,) = self._session.run([self._output_name], feed)
        except Exception as error:  # onnxruntime's errors share no narrower base class
            raise cannot_run(self._model.path, error) from error
        return np.asarray(output[:count], np.float32)

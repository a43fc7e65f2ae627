"""`wayseal bvib encode` and `wayseal bvib predict`"""

from pathlib import Path
from typing import Annotated

import typer

from wayseal_cli.invocation import command, connect
from wayseal_cli.output import Result, counted
from wayseal_cli.parameters import OrderOption, RecordId


def register(app: typer.Typer) -> None:
    command(app, extra="bvib")(encode)
    command(app, extra="bvib")(predict)


async def encode(
    file: Annotated[Path, typer.Argument(help="An IDX file of images, or an .npz of features.")],
    order: OrderOption,
    run: Annotated[str, typer.Option("--run", metavar="RUN", help="The run that trained the model.")],
    model: Annotated[Path, typer.Option(metavar="FILE", help="That run's model.")],
) -> Result:
    """As a vehicle: compress samples to latents, and notarise those."""
    from wayseal_ml.bvib.dataset import load_features
    from wayseal_ml.bvib.evidence import Compressor

    features = load_features(file)
    async with connect() as client:
        compressor = await Compressor.open(client, order, run, model)
        receipt = await compressor.submit(features)
    each = compressor.model.design.code.sample_bytes
    result = {
        "record": receipt.record,
        "samples": len(features),
        "bytes_per_sample": each,
        "decoder": compressor.decoder,
    }
    return Result(result, [receipt.record], remarks=[f"{counted(len(features), 'sample')} at {each:,} bytes each"])


async def predict(record: RecordId) -> Result:
    """Print the class of each sample in a record of latents, by the decoder that the chain names."""
    from wayseal_ml.bvib import evidence

    async with connect() as client:
        predictions = await evidence.predict(client, record)
    return Result(predictions, predictions.labels)

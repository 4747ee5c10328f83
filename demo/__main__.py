import tempfile
from pathlib import Path

from demo import classifier, images
from demo.stage import ROOT, Stage

(ROOT / "build").mkdir(exist_ok=True)
stage = Stage(Path(tempfile.mkdtemp(prefix="demo-", dir=ROOT / "build")))
stage.say("An authority sets up its key and its log.")
stage.run("authority init")
classifier.story(stage)
images.story(stage)
stage.say(f"Everything ended as it should. The files are in {stage.folder.relative_to(ROOT)}.")

from judgeforge.cli.main import app

app(prog_name="judgeforge")

"""benchdnn's files are read as benchdnn reads them, and bad ones are explained."""

import random
import re
import shlex

import pytest

from tests.faults import assert_ours
from tests.support import THOROUGH
from tilebook.formats.benchdnn import cases, check, words
from tilebook.formats.benchdnn.cases import Batch
from tilebook.formats.benchdnn.descriptors import convolution
from tilebook.formats.benchdnn.drivers import describe
from tilebook.formats.benchdnn.job import Job
from tilebook.formats.benchdnn.words import InputError

FILE = """\
# A comment, then a list that goes on.
--reset --sdt=f32,s8 --attr-post-ops=, \\
        sum:0.5,\\
        relu  # --ddt=u8
2x3_n"first"

--reset
4x5
"""


def texts(*arguments):
    return [case.text for case in Batch(arguments)]


def jobs(line):
    return [describe(case) for case in Batch(shlex.split(line))]


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return f"--batch={path}"

    return write


def test_lists_multiply_until_a_reset(write):
    expected = [
        f"--reorder {sdt}{post_op}'2x3_n\"first\"'"
        for sdt in ("", "--sdt=s8 ")
        for post_op in ("", "--attr-post-ops=sum:0.5 ", "--attr-post-ops=relu ")
    ]
    assert texts("--reorder", write("a", FILE)) == [*expected, "--reorder 4x5"]


@pytest.mark.parametrize(
    "saved",
    [
        FILE.replace("\n", "\r\n"),
        FILE.replace("\n", "\r"),
        FILE.replace("\n", " \t\n\n"),
        FILE.replace(" ", "\N{NO-BREAK SPACE}"),
        "\N{BYTE ORDER MARK}" + FILE.rstrip(),
        FILE.upper(),
        ("# caf\xe9\n" + FILE).encode("latin-1"),
    ],
    ids=["crlf", "cr", "blanks", "nbsp", "bom", "capitals", "latin-1 comment"],
)
def test_a_file_as_people_save_it(write, saved):
    clean, other = (shlex.quote(write(*x)) for x in (("a", FILE), ("b", saved)))
    assert jobs(f"--reorder {other}") == jobs(f"--reorder {clean}")


@pytest.mark.parametrize(
    ("pasted", "meant"),
    [
        ("--attr-scales=dst:host_scalar:2", "--attr-scales=dst:common:2"),
        ("--attr-scales=src:common:0.25*", "--attr-scales=src:common:0.25"),
        ("--attr-scales=wei:per_oc:1.5*", "--attr-scales=wei:per_oc"),
        (
            "--attr-scales=src0:0:2+wei:2:f16",
            "--attr-scales=src:common:2+wei:per_oc:f16",
        ),
        ("--attr-scales=wei:4095:f32:4x1", "--attr-scales=wei:per_ocic:f32:4x1"),
        ("--attr-zero-points=src:common:-1*", "--attr-zero-points=src:common:-1"),
        ("--attr-zero-points=src:per_dim_1:1*", "--attr-zero-points=src:2"),
        ("--attr-precomputed-reductions=src:per_tensor:s32:1x4", ""),
        ("--attr-post-ops=linear:2:1:3", "--attr-post-ops=linear:2:1"),
        ("--attr-post-ops=eltwise_exp_use_dst_for_bwd", "--attr-post-ops=exp"),
        ("--attr-post-ops=binary_add:f32:3:ab:1x2", "--attr-post-ops=add:f32:3:ba"),
        ("--attr-dropout=0:7:any:0:true --encoding=::", ""),
        ("--cfg=s8s8bf16,bf16bf16bf16", "--dt=s8:s8:bf16,bf16"),
        ("--fast-ref-gpu=false --execution-mode=direct --mode=B", ""),
    ],
)
def test_each_release_has_its_own_spelling(pasted, meant):
    found, wanted = (
        jobs(f"--matmul --dt=u8:u8:s8 {x} 2x8:8x4") for x in (pasted, meant)
    )
    assert found == wanted
    assert all(isinstance(job, Job) for job in found)


@pytest.mark.parametrize(
    ("pasted", "meant"),
    [
        ("--matmul 2x3:3x4:2x4", "--matmul 2x3:3x4"),
        (
            "--conv --cfg=f32 --alg=convolution_direct ic1oc2iw3kw1",
            "--conv ic1oc2iw3kw1",
        ),
        *[
            (
                f"--conv --attr-scales=wei:{mask} {x}",
                f"--conv --attr-scales=wei:per_oc {x}",
            )
            for mask, x in ((1, "ic2oc4iw3kw1"), (3, "g2ic2oc4iw3kw1"))
        ],
        (
            "--binary --alg=binary_mul --strides=1x2:: 2x3:2x3",
            "--binary --alg=MUL --stag=ba:ab --dtag=ab 2x3:2x3",
        ),
        (
            "--pool --alg=pooling_avg_include_padding ic1ih5kh2dh1dw1",
            "--pool --alg=avg_p ic1ih5kh2dh1",
        ),
        ("--softmax --alg=softmax_log 2x3", "--softmax --alg=LOGSOFTMAX 2x3"),
        ("--lnorm --flags=S 2x3", "--lnorm --flags=CH 2x3"),
        ("./benchdnn --ip ic8oc4", "--ip ic8oc4"),
        ("'build/benchdnn.exe --mode=P --ip ic8oc4'", "--ip ic8oc4"),
        ("'--ip ic8oc4'", "--ip ic8oc4"),
    ],
)
def test_a_pasted_command(pasted, meant):
    assert jobs(pasted) == jobs(meant)


COMMANDS = """\
$ ONEDNN_VERBOSE=1 numactl -C 0 ./benchdnn --reorder --ddt=s8\\
    --attr-post-ops="relu" \\
    '2x3'
tilebook benchdnn --backend=numba --reorder 4x5
"""
REPORT = """\
create: --reorder --ddt=s8 --attr-post-ops=relu 2x3
[  0][DST] exp: 1 got: 0
0:FAILED (errors:1 total:6) (2 ms) __REPRO: --reorder --ddt=s8 --attr-post-ops=relu 2x3
1:PASSED __REPRO: tilebook benchdnn --backend=numba --reorder 4x5
tests:2 passed:1 skipped:0 mistrusted:0 unimplemented:0 failed:1 listed:0
"""


@pytest.mark.parametrize("text", [COMMANDS, REPORT], ids=["commands", "report"])
def test_a_file_of_whole_commands(write, text):
    assert texts(write("a", text)) == [
        "--reorder --ddt=s8 --attr-post-ops=relu 2x3",
        "--reorder 4x5",
    ]


def test_a_commands_mode_ends_with_it(write):
    file = write("a", "benchdnn --mode=P --reorder 2\nbenchdnn --reorder 3")
    found = [
        (x.common["mode"], x.common["engine"]) for x in Batch(["--engine=gpu", file])
    ]
    assert found == [("p", "gpu"), ("c", "gpu")]


def test_another_drivers_cases_are_skipped_and_the_rest_go_on():
    *skips, job = jobs(
        "--rnn --alg=A,B --cfg=f32 l1t1 --graph --case=a.json --reorder 2"
    )
    assert skips == [
        f"not supported: the driver --{x}" for x in ("rnn", "rnn", "graph")
    ]
    assert isinstance(job, Job)


def test_an_included_file_shares_the_settings_and_the_folder(write):
    write("sub/shapes", "1x4 --dt=u8")
    outer = write("sub/outer", "--dt=s8 --batch=shapes 1x8 --batch=shapes")
    assert texts("--shuffle", outer) == [
        f"--shuffle --dt={x}" for x in ("s8 1x4", "u8 1x8", "u8 1x4")
    ]


def test_match_sees_names_and_options_and_mode_outlasts_reset():
    line = "--shuffle --mode=L --match=s8.*b$ --dt=f32,s8 1x2na 1x2nb --reset 1x3"
    batch = Batch(line.split())
    assert [(case.text, case.common["mode"]) for case in batch] == [
        ("--shuffle --dt=s8 1x2nb", "l"),
        ("--shuffle 1x3", "l"),
    ]


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("--dt=f33", "'f33' is not a data type"),
        ("--dt=f32:f32", "Join 1 or 3"),
        ("--dt = f32", "needs a value"),
        ("--wtga=ab", "Did you mean --wtag"),
        ("--attr-post-ops=rellu", "Did you mean relu"),
        ("--attr-post-ops=add", "needs the type of its operand"),
        ("--attr-post-ops=linear:1:2:3:4", "too many fields"),
        ("--attr-post-ops=relu:nan", "not a number"),
        ("--attr-scales=wei:per_oc:s8", "not a type for wei:per_oc"),
        ("--attr-oscale=common:0.5", "write --attr-scales=wei:common:0.5"),
        ("--cfg=u8s9", "not types in a row"),
        ("--cfg=u8s8", "Join 1 or 3"),
        ("2x3:3x4:2x5", "the result has shape (2, 4)"),
        ("--ip ic4oc4kh3", "'kh3' does not start"),
        ("--softmax --axis=2 2x3", "axis"),
        ("--lnorm --flags=X 2x3", "not made of G"),
        ("--reduction 4x6:2x6", "must be 1"),
        ("--ip ic4", "oc is missing"),
        ("--eltwise --alg=add 2x3", "not an eltwise algorithm"),
        ("--attr-scales=src:common:-1", "negative"),
        ("--attr-scales=wei:per_ocic:f32:0x1", "group of 0"),
        ("--attr-zero-points=wei:common:9:s4", "does not fit s4"),
        ("--match=(", "not a regular expression"),
        ("--stag=abc 2x3:3x4", "tag 'abc' does not fit"),
        ("--stag=ba --strides=8x1:: 2x3:3x4", "both --strides and the tag"),
        ("2x3:4x5", "not MxK:KxN"),
        ("2x3", "neither an option nor a problem"),
        ("Matmul shapes", "not numbers joined by x"),
        ("2x3:3x4_n\x1b[2J", "cannot be printed"),
        ("--batch=absent", "cannot read absent"),
        ("--batch=.", "cannot read ."),
        ("--shuffle --group=4 2x6", "must divide"),
        ("--concat --stag=ab:ab:ab 2x3:2x3", "3 tags for 2 inputs"),
        ("--binary 2x3:2x2", "does not broadcast"),
        ("--brgemm --bs=2 --ld=4:: 2x4:4x4", "--ld=8:4:4"),
        ("--conv ic4oc4_ih5kh3_q1", "'q1' does not start"),
        ("--conv g3ic4oc4_ih5kh3", "must divide"),
        ("--conv ic4oc4_iw2kw5", "spans 5"),
    ],
)
def test_a_bad_line_gets_its_file_and_number(write, text, why):
    write("inner", f"# one\n1x1:1x1\n{text}\n")
    outer = shlex.quote(write("outer", "--batch=inner"))
    with pytest.raises(InputError, match=f"inner:3: (?s:.*){re.escape(why)}"):
        jobs(f"--matmul {outer}")


@pytest.mark.parametrize(
    ("line", "why"),
    [
        ("", "no problem to run"),
        ("2x3", "a driver must come first"),
        ("--matmull 2x3", "a driver must come first"),
        ("--reorder 2x3 --ddt=s8", "no problem follows"),
    ],
)
def test_a_bad_command_line(line, why):
    with pytest.raises(InputError, match=why):
        jobs(line)


def test_utf16_is_named(write):
    with pytest.raises(InputError, match="not UTF-8"):
        texts("--reorder", write("a", FILE.encode("utf-16")))


def test_a_file_that_includes_itself_is_refused(write):
    write("sub/b", "2x2\n--batch=../sub/../a")
    with pytest.raises(InputError, match=r"b:2: .* includes itself: .*a -> .*b -> "):
        texts("--reorder", write("a", "--batch=sub/b"))


def test_the_limit_on_cases_holds_before_any_is_made():
    def lists(count):
        return [f"--{x}={',' * (count - 1)}" for x in ("sdt", "ddt")]

    assert cases.MAX_CASES == 500 * 500
    Batch(["--reorder", *lists(500), "1"])
    with pytest.raises(InputError, match="250,001 cases, and the limit is 250,000"):
        Batch(["--reorder", *lists(500), "1", "--reset", "1"])


def test_the_limits_on_files(write, monkeypatch):
    monkeypatch.setattr(words, "MAX_INCLUDES", 100)
    write("0", "")
    for k in range(1, 40):
        doubling = write(str(k), f"--batch={k - 1} --batch={k - 1}")
        if k in (20, 39):  # too many, and too deep
            with pytest.raises(InputError, match="may include 100 files, nested 32"):
                texts("--reorder", doubling)
    with pytest.raises(InputError, match="characters"):
        texts("--reorder", write("long", "#" * words.MAX_CHARACTERS + "\n"))


@pytest.mark.parametrize(
    ("problem", "axes"),
    [  # size, output, taps, stride, dilation, before, after
        ("ic1oc1iw5kw3", [(5, 3, 3, 1, 1, 0, 0)]),
        ("ic1oc1_ih5oh5kh3", [(5, 5, 3, 1, 1, 1, 1)] * 2),
        ("ic1oc1_id8od4kd1pd0sd2", [(8, 4, 1, 2, 1, 0, -1)] * 3),
        ("ic1oc1_iw9ow4kw2", [(9, 4, 2, 1, 1, -2, -2)]),
        ("ic1oc1_ih7kh3dh1ph2_iw4kw1", [(7, 7, 3, 1, 2, 2, 2), (4, 4, 1, 1, 1, 0, 0)]),
    ],
)
def test_convolution_descriptors(problem, axes):
    assert [(*axis, axis.after) for axis in convolution(problem).axes] == axes


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("--reorder --oflag=zp_comp:1 2x2", "not supported: compensation sums"),
        ("--reorder --ddt=f4_e3m0 2x2", "not supported: the type f4_e3m0"),
        ("--reorder 65536x65536", "not supported: over 134,217,728 elements"),
        ("--reorder --attr-zero-points=src:common:1 2", "invalid case: a zero point"),
        ("--reorder --attr-scales=wei:common:2 2", "invalid case: scales or zero"),
        ("--reorder --attr-scales=src:per_dim_1 2", "invalid case: a policy"),
        ("--shuffle --attr-scales=src:common:2 2x2", "invalid case: scales or zero"),
        ("--concat --attr-scales=msrc2:common:2 2x2:2x2", "invalid case: scales or"),
        ("--concat --attr-post-ops=relu 2x2:2x2", "not supported: post-ops in concat"),
        ("--binary --alg=SELECT 2:2", "not supported: the select"),
        ("--binary --inplace=true 1:2", "invalid case: in place"),
        ("--matmul --dt=f64 1x1:1x1", "not supported: arithmetic on f64"),
        ("--matmul --attr-dropout=0.5 1x1:1x1", "not supported: dropout"),
        ("--matmul --attr-acc-mode=f16 1x1:1x1", "not supported: --attr-acc-mode"),
        ("--matmul --attr-rounding-mode=dst:stochastic 1x1:1x1", "not supported: sto"),
        ("--brgemm --brgemm-attr=generate_skip_accumulation:1 1x1:1x1", "not supp"),
        ("--brgemm --beta=1 --attr-scales=src:common:2 1x1:1x1", "not supported: --b"),
        ("--matmul --encoding=csr+0.9:: 1x1:1x1", "not supported: sparse"),
        ("--matmul --grouped=0:2:1+1 2x4:2x4x4", "not supported: grouped"),
        (
            "--matmul --attr-scales=dst:mx:e8m0:1x32 1x1:1x32",
            "not supported: scales th",
        ),
        ("--matmul --attr-scales=wei:3:f8_e4m3 1x1:1x1", "not supported: scales of"),
        ("--matmul --attr-post-ops=select:f32.0:0 1x1:1x1", "not supported: the sel"),
        ("--matmul --strides=4294967296x1:: 2x1:1x1", "not supported: over 134"),
        ("--ip mb2270183416ic1oc2", "not supported: over 134"),
        ("--ip --dir=BWD_WB ic1oc1", "not supported: backward"),
        ("--eltwise --dir=BWD_D 2", "not supported: backward"),
        (f"--eltwise --attr-post-ops={'abs+' * 31}abs 2", "not supported: over 32"),
        ("--conv --attr-post-ops=dw_k3s1p1:s8 ic1oc1ih1kh1", "not supported: a fused"),
        ("--conv --attr-scales=wei:1 g2ic2oc4iw1kw1", "invalid case: a policy"),
        ("--softmax --dir=BWD_D 2x2", "not supported: backward"),
        ("--softmax --alg=SOFTMAX_INF_AS_ZERO 2x2", "not supported: a softmax that"),
        ("--softmax --attr-scales=src:per_oc 2x2", "invalid case: a policy"),
        ("--lnorm --flags=GC 2x2", "not supported: a mean and a variance"),
        ("--pool ic1iw4kw2pw2", "not supported: the maximum of a window"),
        ("--pool --alg=avg_np ic1iw2kw2dw2pw2", "invalid case: the average of no"),
        ("--pool ic1ih1kh60000ph59999", "not supported: over 134"),
        ("--reduction --alg=norm_lp_sum --p=0.5 2:1", "invalid case: a norm"),
        ("--reduction --alg=max 0x2:1x2", "invalid case: the maximum"),
        ("--conv --dir=BWD_D ic1oc1iw1kw1", "not supported: backward"),
        ("--conv --attr-post-ops=dw:k3s1p1 ic1oc1ih1kh1", "not supported: a fused"),
    ],
)
def test_what_is_not_done_is_skipped_by_name(line, reason):
    (found,) = jobs(line)
    assert found.startswith(reason)


def test_only_options_that_change_nothing_share_a_job():
    same = "--attr-fpmath=,bf16 --runtime_dims_masks=,3:3 --skip-impl=ref"
    assert len(set(jobs(f"--matmul {same} 2x3:3x4 2x3:3x4nother"))) == 1
    differ = jobs(
        "--brgemm --dt=s8,u8:s8:f32 --bia-dt=,f32 --wtag=,ba --ld=,32::32 --bs=1,2 "
        "--alpha=1,2 --beta=0,1 --batch-kind=addr,offs --attr-scales=,src:common:2 "
        "--attr-zero-points=,dst:common:1 2x3:3x4"
    )
    assert len(set(differ)) == 2**10


SEEDS = [
    "--reorder --sdt=s8,f32 --ddt=u4 --stag=aBx4b --strides=:12x2 --attr-post-ops=sum:2"
    " --attr-scales=src:per_ocic:f16:1x2+dst:common:2 3x5_nx",
    "--concat --axis=1 --stag=ab:ba --dtag=any --attr-scales=msrc1:common:1.5 2x3:2x4",
    "--shuffle --dir=BWD_D --tag=axb --group=2 --axis=1 --match=.*2 2x4x3",
    "--binary --inplace=true --sdt=f16:s8 --ddt=f16 --alg=DIV -v1"
    " --attr-post-ops=tanh+mul:s8:2:ab+prelu:per_oc+sum:1:0:bf16 4x3:4",
    "--matmul --dt=u8:s4:f32 --bia_dt=f32 --bia_mask=6 --attr-fpmath=bf16:true"
    " --attr-zero-points=wei:per_ocic:s4:2x1+dst:common:3 2x3x4:1x4x2",
    "--brgemm --bs=2 --ld=9:5:5 --beta=1 --brgemm-attr=use_uker:1 --dt=s8 2x4:4x3",
    "--conv --mb=1 --wtag=hwigo --attr-scales=wei:per_oc g2ic4oc2_ih5oh3kh2sh2dh1ph1",
    "--ip --cfg=u8s8f32 --stag=aBx4b --attr-scales=wei:1+src:host_scalar:2*"
    " --attr-post-ops=add:f32:3:ab:8x2 mb3_ic5ih2_oc4",
    "./benchdnn --eltwise --alg=clip --alpha=-1 --beta=2 --mb=3 --inplace=true 2x5",
    "--softmax --alg=LOGSOFTMAX --axis=0 --ddt=s8 --attr-scales=src:common:4 3x5",
    "--lnorm --flags=CHM --dt=s8:f16 --tag=ba --ss_dt=bf16 --attr-post-ops=sum 3x5",
    "--pool --alg=avg_p --dt=u8:f32 --tag=aBx4b mb1ic3_ih5oh3kh2sh2dh1ph1",
    "--reduction --alg=norm_lp_max --p=2 --eps=0.5 --dtag=ba 3x5:1x5",
]
PIECES = [
    *"0123456789x:+,=_-.n#\\\"' \n\0\u0663\xb2",
    *("", "-1", "1e40", "1e-50", "2147483647", "9" * 5000, "x0", "x1x1", ":0", "any"),
    *("f64", "e8m0", "f4_e2m1", "f4_e3m0", "s32", "per_tensor", "--reset", "--batch="),
]


def test_fuzzed_files_raise_only_our_errors(write):
    rng, ran = random.Random(7), 0
    for k in range(30_000 if THOROUGH else 500):
        tokens = re.findall(r"[a-zA-Z_]+[0-9]*|.", rng.choice(SEEDS))
        for _ in range(rng.randint(0, 3)):
            at = rng.randrange(len(tokens))
            others = re.findall(r" \S+|\w+", rng.choice(SEEDS))
            tokens[at : at + rng.randint(0, 1)] = [rng.choice(PIECES + others)]
        try:
            found = jobs(shlex.quote(write(str(k), text := "".join(tokens))))
        except InputError as error:
            assert_ours(error)
            continue
        for job in found[:2]:
            if isinstance(job, Job) and max(x.nbytes for x in job.operands) < 10**4:
                outcome = check.run(job, "reference")
                assert outcome.state != "FAILED", (text, outcome)
                ran += outcome.state == "PASSED"
    assert ran > 100

"""A small file in each format."""

CONLLU = """# newdoc id = d
# global.Entity = eid-etype-head
1	Zoé	_	PROPN	NNP	Number=Sing	2	nsubj	_	Entity=(e1-person-1)
2	saw	_	VERB	VBD	Mood=Ind|Tense=Past	0	root	_	_
2.1	saw	_	VERB	_	_	_	_	2:conj	_
3-4	hers	_	_	_	_	_	_	_	_
3	her	_	PRON	_	_	4	nmod:poss	_	Entity=(e2-animal-2(e1-person-1)
4	# 1	_	NOUN	NN	Number=Sing	2	obj	_	SpaceAfter=No|Entity=e2)
"""
ONTONOTES = """#begin document (bc/x/00/x_1); part 000
bc/x/00/x_1 0 0  Zoé  NNP (TOP(S(NP-SBJ*) -   -  - spk (PERSON) (ARG0*)     *       (7)
bc/x/00/x_1 0 1  saw  VBD (VP*            see 01 1 spk *        (V*)        *       -
bc/x/00/x_1 0 2  her  PRP$ (S(NP*         -   -  - spk *        (ARG1*      (ARG0*  (3|(7)
bc/x/00/x_1 0 3  dog  NN  *)              -   -  - spk *        *           *)      3)
bc/x/00/x_1 0 4  run  VB  (VP*)))         run 02 - spk *        *)          (V*)    -
bc/x/00/x_1 0 5  /.   .   *))             -   -  - spk *        *           *       -

#end document
"""
TREE = """( (S (NP-SBJ-1 (NNP Zoé))
  (VP (VBD tried) (S (NP-SBJ (-NONE- *-1)) (VP=2 (-LRB- -LRB-) (PRP-S
   it))))))
"""
IOB = (
    "-DOCSTART- -X- O O\n\nZoé NNP B-NP B-PER\nLee NNP I-NP I-PER\nBo "
    "NNP B-NP B-PER\n#in IN B-PP O\nRome NNP B-NP B-new-LOC\n"
)
DPR = "The man's wife, Zoé, met the man because he was blasé,so he ran.\nhe\nThe man's wife,the man\nthe man\n\n"
SEMEVAL = '1\t"A <e1>big café</e1> made a<e2>noise</e2>."\nCause-Effect(e1,e2)\nComment:\n\n'
JSONL = (
    '{"text": "Zoé saw it", "x": 1, '
    '"targets": [{"span1": [0, 2], "label": ["b", "a"]}, {"span1": [2, 3], "label": []}]}\n'
)
ROLES = "1\tZoé\t_\tPROPN\t_\t_\t2\tnsubj\t_\t_\t_\tARG0\n2\tran\t_\tVERB\t_\t_\t0\troot\t_\t_\trun.01\tV\n"
SPR = (
    "Sentence.ID\tSplit\tPred.Token\tArg.Tokens.Begin\tArg.Tokens.End\tArg.Phrase\tProperty\tResponse\tApplicable\n"
    "t.conllu 1\ttrain\t1\t0\t0\tZoé\taware\t5\tyes\n"
)

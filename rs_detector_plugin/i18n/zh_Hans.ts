<?xml version='1.0' encoding='utf-8'?>
<TS version="2.1" language="zh_Hans">
  <context>
    <name>RSDetector</name>
    <message>
      <source> min</source>
      <translation> 分钟</translation>
    </message>
    <message>
      <source>, about {0:.0f} px across</source>
      <translation>，约 {0:.0f} 像素宽</translation>
    </message>
    <message>
      <source>A pretrained timm model, which is downloaded. Empty: the published network.</source>
      <translation>预训练的 timm 模型，需要下载。留空则使用论文中的原始网络。</translation>
    </message>
    <message>
      <source>About {0} on {1}.</source>
      <translation>在 {1} 上约需 {0}。</translation>
    </message>
    <message>
      <source>Accept (A)</source>
      <translation>接受 (A)</translation>
    </message>
    <message>
      <source>Add PyTorch…</source>
      <translation>添加 PyTorch…</translation>
    </message>
    <message>
      <source>Add an image to the project to begin.</source>
      <translation>请先向工程添加一幅影像。</translation>
    </message>
    <message>
      <source>Add the missing file to the folder of wheels.</source>
      <translation>请把缺少的文件放入 wheel 文件夹。</translation>
    </message>
    <message>
      <source>Advanced</source>
      <translation>高级</translation>
    </message>
    <message>
      <source>All classes: {0:,}</source>
      <translation>全部类别：{0:,}</translation>
    </message>
    <message>
      <source>Apply the corrections of the review</source>
      <translation>应用审核中的修正</translation>
    </message>
    <message>
      <source>Architecture</source>
      <translation>网络结构</translation>
    </message>
    <message>
      <source>Area</source>
      <translation>区域</translation>
    </message>
    <message>
      <source>Automatic</source>
      <translation>自动</translation>
    </message>
    <message>
      <source>Backbone</source>
      <translation>骨干网络</translation>
    </message>
    <message>
      <source>Bands</source>
      <translation>波段</translation>
    </message>
    <message>
      <source>Bands, as in 3,2,1</source>
      <translation>波段，例如 3,2,1</translation>
    </message>
    <message>
      <source>Best F1 so far</source>
      <translation>目前最佳 F1</translation>
    </message>
    <message>
      <source>Boxes</source>
      <translation>水平框</translation>
    </message>
    <message>
      <source>Cancel</source>
      <translation>取消</translation>
    </message>
    <message>
      <source>Cancelled.</source>
      <translation>已取消。</translation>
    </message>
    <message>
      <source>Cannot start {0}: {1}.</source>
      <translation>无法启动 {0}：{1}。</translation>
    </message>
    <message>
      <source>Cannot use {0}: {1}. Check that it exists, is writable, and is not locked by another program.</source>
      <translation>无法使用 {0}：{1}。请确认它存在、可写，且未被其他程序锁定。</translation>
    </message>
    <message>
      <source>Cannot write {0}: {1}.</source>
      <translation>无法写入 {0}：{1}。</translation>
    </message>
    <message>
      <source>Cell done (D)</source>
      <translation>本格完成 (D)</translation>
    </message>
    <message>
      <source>Cell size</source>
      <translation>网格大小</translation>
    </message>
    <message>
      <source>Centre points</source>
      <translation>中心点</translation>
    </message>
    <message>
      <source>Check the connection. A proxy goes in Settings &gt; Options &gt; Network, and a private certificate authority in Settings &gt; Options &gt; Authentication. With no network, use a folder of wheels.</source>
      <translation>请检查网络连接。代理在“设置 &gt; 选项 &gt; 网络”中配置，私有证书颁发机构在“设置 &gt; 选项 &gt; 认证”中配置。没有网络时，请使用 wheel 文件夹。</translation>
    </message>
    <message>
      <source>Checked areas</source>
      <translation>已核查区域</translation>
    </message>
    <message>
      <source>Checking…</source>
      <translation>正在检查…</translation>
    </message>
    <message>
      <source>Choose a layer of labels.</source>
      <translation>请选择标注图层。</translation>
    </message>
    <message>
      <source>Choose a model.</source>
      <translation>请选择模型。</translation>
    </message>
    <message>
      <source>Choose a polygon layer as the area.</source>
      <translation>请选择一个多边形图层作为区域。</translation>
    </message>
    <message>
      <source>Choose an image: a raster layer that QGIS can open.</source>
      <translation>请选择影像：一个 QGIS 能打开的栅格图层。</translation>
    </message>
    <message>
      <source>Class (C)</source>
      <translation>类别 (C)</translation>
    </message>
    <message>
      <source>Class field</source>
      <translation>类别字段</translation>
    </message>
    <message>
      <source>Click an object to take it in hand. Cell done accepts the rest. Every edit is saved at once.</source>
      <translation>单击目标即可选中。“本格完成”会接受其余目标。每次修改都会立即保存。</translation>
    </message>
    <message>
      <source>Click empty ground to add a missed object.</source>
      <translation>单击空白处可添加漏检的目标。</translation>
    </message>
    <message>
      <source>Close</source>
      <translation>关闭</translation>
    </message>
    <message>
      <source>Confidence</source>
      <translation>置信度</translation>
    </message>
    <message>
      <source>Copy as command</source>
      <translation>复制为命令</translation>
    </message>
    <message>
      <source>Copy diagnostics</source>
      <translation>复制诊断信息</translation>
    </message>
    <message>
      <source>Count objects in zones</source>
      <translation>按分区统计目标</translation>
    </message>
    <message>
      <source>Counts</source>
      <translation>统计结果</translation>
    </message>
    <message>
      <source>Current view</source>
      <translation>当前视图</translation>
    </message>
    <message>
      <source>Detect objects</source>
      <translation>检测目标</translation>
    </message>
    <message>
      <source>Detect with this model</source>
      <translation>用此模型检测</translation>
    </message>
    <message>
      <source>Detections</source>
      <translation>检测结果</translation>
    </message>
    <message>
      <source>Device</source>
      <translation>设备</translation>
    </message>
    <message>
      <source>Download: about {0:,} MB. On disk: about {1:,} MB.</source>
      <translation>下载量：约 {0:,} MB。占用磁盘：约 {1:,} MB。</translation>
    </message>
    <message>
      <source>Downloaded {0:.0f} of {1:.0f} MB</source>
      <translation>已下载 {0:.0f} MB，共 {1:.0f} MB</translation>
    </message>
    <message>
      <source>Drag to add a missed object.</source>
      <translation>拖动可添加漏检的目标。</translation>
    </message>
    <message>
      <source>Evaluate against labels</source>
      <translation>对照标注进行评估</translation>
    </message>
    <message>
      <source>Export labels or a model</source>
      <translation>导出标注或模型</translation>
    </message>
    <message>
      <source>Extent</source>
      <translation>范围</translation>
    </message>
    <message>
      <source>F1 of the new model</source>
      <translation>新模型的 F1</translation>
    </message>
    <message>
      <source>F1 of the old model</source>
      <translation>旧模型的 F1</translation>
    </message>
    <message>
      <source>F1 {0:.2f} on held-out data</source>
      <translation>留出数据上的 F1 为 {0:.2f}</translation>
    </message>
    <message>
      <source>False</source>
      <translation>误检</translation>
    </message>
    <message>
      <source>Finds objects in an image and writes them as the layer 'detections', with a class, a score and sizes in metres.

The model is an ONNX file, or the name of a bundled or trained model. Give polygons or an extent to search only part of the image; a web layer needs one of them.

In a GeoPackage, less confident objects go to the layer 'candidates', and other layers are kept.</source>
      <translation>在影像中查找目标，并写入图层“detections”，包含类别、得分和以米为单位的尺寸。

模型可以是 ONNX 文件，也可以是内置模型或已训练模型的名称。指定多边形或范围可只检测影像的一部分；网络图层必须指定其中之一。

在 GeoPackage 中，置信度较低的目标写入图层“candidates”，其他图层保持不变。</translation>
    </message>
    <message>
      <source>Fine-tune</source>
      <translation>微调</translation>
    </message>
    <message>
      <source>Fine-tunes a model on an image and a layer of boxes, polygons or points, and scores the old and the new model on held-out ground.

Checked areas are the ground on which every object is labelled; only that ground teaches. Objects rejected in a review are left out.

With no output file the model is kept in your profile, and appears in the model list. To start from a new network, choose an architecture and no starting model.</source>
      <translation>用一幅影像和一个框、多边形或点图层微调模型，并在留出区域上对新旧模型评分。

已核查区域是所有目标都已标注的区域；只有这些区域参与训练。审核中被拒绝的目标不会使用。

未指定输出文件时，模型保存在用户配置中，并出现在模型列表里。要从新网络开始，请选择网络结构，且不指定起始模型。</translation>
    </message>
    <message>
      <source>Fine-tuning and the GPU need PyTorch. It goes into your QGIS profile, beside the backend.</source>
      <translation>微调和使用 GPU 需要 PyTorch。它将安装到 QGIS 用户配置中，与后端放在一起。</translation>
    </message>
    <message>
      <source>Fine-tuning will run on {0}.</source>
      <translation>微调将在 {0} 上运行。</translation>
    </message>
    <message>
      <source>Finish</source>
      <translation>结束</translation>
    </message>
    <message>
      <source>Folder of wheels</source>
      <translation>wheel 文件夹</translation>
    </message>
    <message>
      <source>Format</source>
      <translation>格式</translation>
    </message>
    <message>
      <source>Found</source>
      <translation>检出</translation>
    </message>
    <message>
      <source>Getting the installer</source>
      <translation>正在获取安装程序</translation>
    </message>
    <message>
      <source>Give a time budget or a number of steps, not both.</source>
      <translation>时间预算和步数只能指定其一。</translation>
    </message>
    <message>
      <source>Give either a layer of detections, or a model and an image.</source>
      <translation>请指定检测结果图层，或者指定模型和影像，二者取其一。</translation>
    </message>
    <message>
      <source>Gives each zone its area, and the count (n_) and density per hectare (per_ha_) of each class and of all together. An object counts in the zone that holds its centre. The centres are a second output.

If the detections have been reviewed, rejected objects are left out and added ones are counted.</source>
      <translation>为每个分区给出面积，以及各类别和全部目标的数量（n_）与每公顷密度（per_ha_）。目标计入其中心所在的分区。中心点是第二个输出。

如果检测结果经过审核，被拒绝的目标不计入，新添加的目标计入。</translation>
    </message>
    <message>
      <source>Image</source>
      <translation>影像</translation>
    </message>
    <message>
      <source>Import a model file</source>
      <translation>导入模型文件</translation>
    </message>
    <message>
      <source>In hand: {0}</source>
      <translation>当前目标：{0}</translation>
    </message>
    <message>
      <source>Install</source>
      <translation>安装</translation>
    </message>
    <message>
      <source>Installing PyTorch</source>
      <translation>正在安装 PyTorch</translation>
    </message>
    <message>
      <source>Installing the packages for detection</source>
      <translation>正在安装检测所需的软件包</translation>
    </message>
    <message>
      <source>Label check</source>
      <translation>标注检查</translation>
    </message>
    <message>
      <source>Labels</source>
      <translation>标注</translation>
    </message>
    <message>
      <source>Least confidence (default: the model's own)</source>
      <translation>最低置信度（默认：模型自带的值）</translation>
    </message>
    <message>
      <source>Least overlap (IoU) of a match</source>
      <translation>匹配所需的最小交并比（IoU）</translation>
    </message>
    <message>
      <source>Left out: {0:,}, {1}</source>
      <translation>未使用：{0:,} 个，{1}</translation>
    </message>
    <message>
      <source>Listing models</source>
      <translation>正在列出模型</translation>
    </message>
    <message>
      <source>Looking for a GPU</source>
      <translation>正在查找 GPU</translation>
    </message>
    <message>
      <source>Loss</source>
      <translation>损失</translation>
    </message>
    <message>
      <source>Match distance for points, in metres</source>
      <translation>点的匹配距离（米）</translation>
    </message>
    <message>
      <source>Missed</source>
      <translation>漏检</translation>
    </message>
    <message>
      <source>Model</source>
      <translation>模型</translation>
    </message>
    <message>
      <source>Model (a name or a file)</source>
      <translation>模型（名称或文件）</translation>
    </message>
    <message>
      <source>Name</source>
      <translation>名称</translation>
    </message>
    <message>
      <source>New C2PSA-SASAM</source>
      <translation>新建 C2PSA-SASAM</translation>
    </message>
    <message>
      <source>New MA-YOLOv5 ({0})</source>
      <translation>新建 MA-YOLOv5 ({0})</translation>
    </message>
    <message>
      <source>New model</source>
      <translation>新模型</translation>
    </message>
    <message>
      <source>New objects</source>
      <translation>新目标类别</translation>
    </message>
    <message>
      <source>No cells are left. Press Finish, and then Fine-tune in the toolbar.</source>
      <translation>没有剩余的网格了。请按“结束”，然后按工具栏中的“微调”。</translation>
    </message>
    <message>
      <source>No objects at this confidence.</source>
      <translation>此置信度下没有目标。</translation>
    </message>
    <message>
      <source>None: label from nothing</source>
      <translation>无：从头标注</translation>
    </message>
    <message>
      <source>None: the ground around the labels</source>
      <translation>无：使用标注周围的区域</translation>
    </message>
    <message>
      <source>Nothing in hand.</source>
      <translation>未选中目标。</translation>
    </message>
    <message>
      <source>Nothing is selected in {0}. Select some polygons.</source>
      <translation>{0} 中没有选中的要素。请选择一些多边形。</translation>
    </message>
    <message>
      <source>Number of objects</source>
      <translation>目标数量</translation>
    </message>
    <message>
      <source>ONNX models (*.onnx);;All files (*)</source>
      <translation>ONNX 模型 (*.onnx);;所有文件 (*)</translation>
    </message>
    <message>
      <source>Objects found: {0:,}.</source>
      <translation>检出目标：{0:,} 个。</translation>
    </message>
    <message>
      <source>Objects: {0}. Undecided: {1}.</source>
      <translation>目标：{0} 个。未判定：{1} 个。</translation>
    </message>
    <message>
      <source>Old model</source>
      <translation>旧模型</translation>
    </message>
    <message>
      <source>Only check the labels</source>
      <translation>仅检查标注</translation>
    </message>
    <message>
      <source>Only estimate the time</source>
      <translation>仅估算时间</translation>
    </message>
    <message>
      <source>Only print the shell command, and save its inputs in this folder</source>
      <translation>仅输出 shell 命令，并把它的输入保存到此文件夹</translation>
    </message>
    <message>
      <source>Open Raster &gt; RS Detector &gt; Set up, or name a Python in RS_DETECTOR_PYTHON.</source>
      <translation>请打开“栅格 &gt; RS Detector &gt; 安装设置”，或在 RS_DETECTOR_PYTHON 中指定一个 Python。</translation>
    </message>
    <message>
      <source>Open report</source>
      <translation>打开报告</translation>
    </message>
    <message>
      <source>Oriented boxes</source>
      <translation>旋转框</translation>
    </message>
    <message>
      <source>Output</source>
      <translation>输出</translation>
    </message>
    <message>
      <source>Output folder</source>
      <translation>输出文件夹</translation>
    </message>
    <message>
      <source>Package index</source>
      <translation>软件包索引</translation>
    </message>
    <message>
      <source>Points</source>
      <translation>点</translation>
    </message>
    <message>
      <source>Polygons</source>
      <translation>多边形</translation>
    </message>
    <message>
      <source>Pretrained backbone (a timm name)</source>
      <translation>预训练骨干网络（timm 名称）</translation>
    </message>
    <message>
      <source>Preview</source>
      <translation>预览</translation>
    </message>
    <message>
      <source>Preview (not saved)</source>
      <translation>预览（未保存）</translation>
    </message>
    <message>
      <source>PyTorch is not installed yet.</source>
      <translation>尚未安装 PyTorch。</translation>
    </message>
    <message>
      <source>PyTorch's own index cannot be reached, so PyTorch comes from PyPI (about {0} MB).</source>
      <translation>无法访问 PyTorch 官方索引，因此改从 PyPI 获取 PyTorch（约 {0} MB）。</translation>
    </message>
    <message>
      <source>QGIS cannot read {0}. Check that the layer draws.</source>
      <translation>QGIS 无法读取 {0}。请确认该图层能够显示。</translation>
    </message>
    <message>
      <source>RS Detector runs its models in a backend of its own. It goes into your QGIS profile, and changes nothing else on this computer. Your imagery is never uploaded.</source>
      <translation>RS Detector 在独立的后端中运行模型。后端安装在 QGIS 用户配置中，不会改动这台计算机上的其他内容。您的影像绝不会被上传。</translation>
    </message>
    <message>
      <source>RS Detector uses your own Python, {0}.</source>
      <translation>RS Detector 使用您自己的 Python：{0}。</translation>
    </message>
    <message>
      <source>Random seed</source>
      <translation>随机种子</translation>
    </message>
    <message>
      <source>Reading this area takes {0} MB in {1}. Free some space, or choose a smaller area.</source>
      <translation>读取此区域需要在 {1} 中占用 {0} MB。请释放一些空间，或选择较小的区域。</translation>
    </message>
    <message>
      <source>Reading {0}</source>
      <translation>正在读取 {0}</translation>
    </message>
    <message>
      <source>Ready. A test detection ran on {0}.</source>
      <translation>已就绪。已在 {0} 上完成一次试检测。</translation>
    </message>
    <message>
      <source>Reinstall</source>
      <translation>重新安装</translation>
    </message>
    <message>
      <source>Reject (R)</source>
      <translation>拒绝 (R)</translation>
    </message>
    <message>
      <source>Repair</source>
      <translation>修复</translation>
    </message>
    <message>
      <source>Replace the detections in {0}? Your review and its other layers are kept.</source>
      <translation>要替换 {0} 中的检测结果吗？您的审核记录和其他图层会保留。</translation>
    </message>
    <message>
      <source>Replace the output if it exists</source>
      <translation>输出已存在时替换</translation>
    </message>
    <message>
      <source>Replace {0}?</source>
      <translation>要替换 {0} 吗？</translation>
    </message>
    <message>
      <source>Report</source>
      <translation>报告</translation>
    </message>
    <message>
      <source>Resolution</source>
      <translation>分辨率</translation>
    </message>
    <message>
      <source>Resolution in metres per pixel</source>
      <translation>分辨率（米/像素）</translation>
    </message>
    <message>
      <source>Result</source>
      <translation>结果</translation>
    </message>
    <message>
      <source>Review</source>
      <translation>审核</translation>
    </message>
    <message>
      <source>Review some cells, or add labels.</source>
      <translation>请先审核一些网格，或添加标注。</translation>
    </message>
    <message>
      <source>Run</source>
      <translation>运行</translation>
    </message>
    <message>
      <source>Running a first detection</source>
      <translation>正在进行首次检测</translation>
    </message>
    <message>
      <source>Scores a layer of detections, or a model on an image, against true labels: precision, recall, F1 and, for boxes, mAP.

Give checked areas where only part of the ground is labelled, or objects elsewhere count as false. The report shows the worst misses and false alarms.</source>
      <translation>对照真实标注，为检测结果图层或模型在影像上的表现评分：精确率、召回率、F1，以及框的 mAP。

如果只标注了部分区域，请指定已核查区域，否则其他位置的目标会被算作误检。报告会列出最严重的漏检和误检。</translation>
    </message>
    <message>
      <source>Seconds</source>
      <translation>秒数</translation>
    </message>
    <message>
      <source>See the log.</source>
      <translation>请查看日志。</translation>
    </message>
    <message>
      <source>See the log. If it keeps happening, repair the backend in Raster &gt; RS Detector &gt; Set up.</source>
      <translation>请查看日志。如果问题反复出现，请在“栅格 &gt; RS Detector &gt; 安装设置”中修复后端。</translation>
    </message>
    <message>
      <source>Selected polygons</source>
      <translation>选中的多边形</translation>
    </message>
    <message>
      <source>Set up</source>
      <translation>安装设置</translation>
    </message>
    <message>
      <source>Set up RS Detector</source>
      <translation>RS Detector 安装设置</translation>
    </message>
    <message>
      <source>Shape</source>
      <translation>形状</translation>
    </message>
    <message>
      <source>Shell command</source>
      <translation>shell 命令</translation>
    </message>
    <message>
      <source>Show log</source>
      <translation>显示日志</translation>
    </message>
    <message>
      <source>Skip cell (N)</source>
      <translation>跳过本格 (N)</translation>
    </message>
    <message>
      <source>Start</source>
      <translation>开始</translation>
    </message>
    <message>
      <source>Start from</source>
      <translation>起始模型</translation>
    </message>
    <message>
      <source>Start from (a name or a file)</source>
      <translation>起始模型（名称或文件）</translation>
    </message>
    <message>
      <source>Starting</source>
      <translation>正在启动</translation>
    </message>
    <message>
      <source>Steps</source>
      <translation>步数</translation>
    </message>
    <message>
      <source>Steps, in place of a time budget</source>
      <translation>步数（代替时间预算）</translation>
    </message>
    <message>
      <source>Stop and keep the best model</source>
      <translation>停止并保留最佳模型</translation>
    </message>
    <message>
      <source>Stopped early. The best model so far is kept.</source>
      <translation>已提前停止。保留了目前最好的模型。</translation>
    </message>
    <message>
      <source>Sum of the zones' counts</source>
      <translation>各分区数量之和</translation>
    </message>
    <message>
      <source>Test</source>
      <translation>测试</translation>
    </message>
    <message>
      <source>That of the starting model</source>
      <translation>与起始模型相同</translation>
    </message>
    <message>
      <source>The area is too large to read from {0}: the limit is {1:.0f} km² at this resolution. Zoom in and choose the current view, or choose polygons.</source>
      <translation>区域太大，无法从 {0} 读取：此分辨率下的上限为 {1:.0f} km²。请放大地图并选择当前视图，或选择多边形。</translation>
    </message>
    <message>
      <source>The area lies outside {0}. Choose another area.</source>
      <translation>区域位于 {0} 之外。请选择其他区域。</translation>
    </message>
    <message>
      <source>The backend is installed in your QGIS profile.</source>
      <translation>后端已安装在您的 QGIS 用户配置中。</translation>
    </message>
    <message>
      <source>The backend is not installed yet.</source>
      <translation>尚未安装后端。</translation>
    </message>
    <message>
      <source>The backend stopped unexpectedly with status {0}.</source>
      <translation>后端意外停止，状态码为 {0}。</translation>
    </message>
    <message>
      <source>The class of the objects that you add. Type a name to make a new class.</source>
      <translation>您添加的目标所属的类别。输入名称即可新建类别。</translation>
    </message>
    <message>
      <source>The command is on the clipboard.</source>
      <translation>命令已复制到剪贴板。</translation>
    </message>
    <message>
      <source>The diagnostics are on the clipboard.</source>
      <translation>诊断信息已复制到剪贴板。</translation>
    </message>
    <message>
      <source>The disk that holds {0} is full. Free some space, and set up again.</source>
      <translation>{0} 所在的磁盘已满。请释放一些空间后重新安装。</translation>
    </message>
    <message>
      <source>The download takes more.</source>
      <translation>下载需要额外的时间。</translation>
    </message>
    <message>
      <source>The field {0} has more than {1} values. Choose the field that holds the class.</source>
      <translation>字段 {0} 的取值超过 {1} 种。请选择存放类别的字段。</translation>
    </message>
    <message>
      <source>The finest tiles of {0} have {1:.2f} m pixels, and the model needs {2:.2f} m.</source>
      <translation>{0} 最精细瓦片的像素为 {1:.2f} 米，而模型需要 {2:.2f} 米。</translation>
    </message>
    <message>
      <source>The folder of wheels, {0}, lacks {1}. Add that file.</source>
      <translation>wheel 文件夹 {0} 中缺少 {1}。请添加该文件。</translation>
    </message>
    <message>
      <source>The formats coco, yolo and dota cut an image and its labels into training tiles for other tools.

The format deepness copies a model into the output folder, in the form that Deepness and GeoDeep read.</source>
      <translation>coco、yolo 和 dota 格式会把影像及其标注切成训练瓦片，供其他工具使用。

deepness 格式会把模型复制到输出文件夹，形式为 Deepness 和 GeoDeep 可读。</translation>
    </message>
    <message>
      <source>The last set-up did not finish, or the Python that it used has gone.</source>
      <translation>上次安装没有完成，或者它所用的 Python 已不存在。</translation>
    </message>
    <message>
      <source>The layer {0} is being edited. Save or discard the edits, and turn editing off.</source>
      <translation>图层 {0} 正在编辑。请保存或放弃修改，并关闭编辑。</translation>
    </message>
    <message>
      <source>The package index {0} lacks {1}. Choose another index.</source>
      <translation>软件包索引 {0} 中缺少 {1}。请选择其他索引。</translation>
    </message>
    <message>
      <source>The pixel type of {0} is not supported. Save it as a GeoTIFF.</source>
      <translation>不支持 {0} 的像素类型。请将其另存为 GeoTIFF。</translation>
    </message>
    <message>
      <source>The plugin has been upgraded, and its backend needs the same.</source>
      <translation>插件已升级，后端也需要升级。</translation>
    </message>
    <message>
      <source>The review is not applied to a selection or a filtered layer.</source>
      <translation>审核结果不会应用于选中的要素或已过滤的图层。</translation>
    </message>
    <message>
      <source>The review replaces {0} objects with {1}.</source>
      <translation>审核将 {0} 个目标替换为 {1} 个。</translation>
    </message>
    <message>
      <source>There is no one-click set-up for {0} on {1}. Install rs-detector into a Python of your own, and choose it under "Use this Python".</source>
      <translation>{1} 上的 {0} 不支持一键安装。请把 rs-detector 安装到您自己的 Python 中，并在“使用此 Python”中选择它。</translation>
    </message>
    <message>
      <source>These counts are on checked ground that the new model did not learn from.</source>
      <translation>这些数量来自新模型未曾学习过的已核查区域。</translation>
    </message>
    <message>
      <source>This cell</source>
      <translation>当前网格</translation>
    </message>
    <message>
      <source>This computer has no working Python from 3.11 to 3.14, and one could not be downloaded. Install Python, and set up again.</source>
      <translation>这台计算机上没有可用的 Python 3.11 至 3.14，也无法下载。请安装 Python 后重试。</translation>
    </message>
    <message>
      <source>This layer is temporary, and a review of it would be lost. Detect into a file.</source>
      <translation>此图层是临时图层，对它的审核将会丢失。请把检测结果保存到文件。</translation>
    </message>
    <message>
      <source>This needs about {0} MB, and the disk that holds {1} has {2} MB free. Free some space.</source>
      <translation>大约需要 {0} MB，而 {1} 所在的磁盘只有 {2} MB 可用。请释放一些空间。</translation>
    </message>
    <message>
      <source>Tile overlap in pixels</source>
      <translation>瓦片重叠（像素）</translation>
    </message>
    <message>
      <source>Time budget</source>
      <translation>时间预算</translation>
    </message>
    <message>
      <source>Time budget in minutes (default: 5)</source>
      <translation>时间预算（分钟，默认：5）</translation>
    </message>
    <message>
      <source>Time left: about {0}</source>
      <translation>剩余时间：约 {0}</translation>
    </message>
    <message>
      <source>To add a missed object, drag along its length, then click at its side.</source>
      <translation>要添加漏检的目标，请沿其长轴拖动，再单击其侧边。</translation>
    </message>
    <message>
      <source>Train</source>
      <translation>训练</translation>
    </message>
    <message>
      <source>Train a model</source>
      <translation>训练模型</translation>
    </message>
    <message>
      <source>Training</source>
      <translation>训练过程</translation>
    </message>
    <message>
      <source>Undo (Z)</source>
      <translation>撤销 (Z)</translation>
    </message>
    <message>
      <source>Upgrade</source>
      <translation>升级</translation>
    </message>
    <message>
      <source>Use this Python</source>
      <translation>使用此 Python</translation>
    </message>
    <message>
      <source>Waiting for another set-up to finish</source>
      <translation>正在等待另一个安装过程结束</translation>
    </message>
    <message>
      <source>Whole image</source>
      <translation>整幅影像</translation>
    </message>
    <message>
      <source>With no checked areas, only the ground around the labels teaches.</source>
      <translation>没有已核查区域，因此只有标注周围的区域参与训练。</translation>
    </message>
    <message>
      <source>Zones</source>
      <translation>分区</translation>
    </message>
    <message>
      <source>accepted</source>
      <translation>已接受</translation>
    </message>
    <message>
      <source>accuracy unknown</source>
      <translation>精度未知</translation>
    </message>
    <message>
      <source>added</source>
      <translation>已添加</translation>
    </message>
    <message>
      <source>boxes</source>
      <translation>水平框</translation>
    </message>
    <message>
      <source>no set resolution</source>
      <translation>未设定分辨率</translation>
    </message>
    <message>
      <source>oriented boxes</source>
      <translation>旋转框</translation>
    </message>
    <message>
      <source>other</source>
      <translation>其他</translation>
    </message>
    <message>
      <source>points</source>
      <translation>点</translation>
    </message>
    <message>
      <source>rejected</source>
      <translation>已拒绝</translation>
    </message>
    <message>
      <source>the folder is not writable</source>
      <translation>文件夹不可写</translation>
    </message>
    <message>
      <source>{0:.0f} min</source>
      <translation>{0:.0f} 分钟</translation>
    </message>
    <message>
      <source>{0:.0f} s</source>
      <translation>{0:.0f} 秒</translation>
    </message>
    <message>
      <source>{0:.1f} h</source>
      <translation>{0:.1f} 小时</translation>
    </message>
    <message>
      <source>{0:.2g} m per pixel</source>
      <translation>每像素 {0:.2g} 米</translation>
    </message>
    <message>
      <source>{0} already holds a result. Choose another output, or tick "Replace the output".</source>
      <translation>{0} 中已有结果。请选择其他输出，或勾选“输出已存在时替换”。</translation>
    </message>
    <message>
      <source>{0} did not answer in {1} seconds.</source>
      <translation>{0} 在 {1} 秒内没有响应。</translation>
    </message>
    <message>
      <source>{0} ended with status {1}.</source>
      <translation>{0} 已结束，状态码为 {1}。</translation>
    </message>
    <message>
      <source>{0} gave no imagery for {1:.1f}% of the area, so nothing is found there.</source>
      <translation>{0} 在 {1:.1f}% 的区域内没有返回影像，因此那里没有检测结果。</translation>
    </message>
    <message>
      <source>{0} gave no imagery here. Check the connection, and that the layer draws when zoomed in.</source>
      <translation>{0} 在此处没有返回影像。请检查网络连接，并确认放大后该图层能够显示。</translation>
    </message>
    <message>
      <source>{0} has no field named {1}.</source>
      <translation>{0} 没有名为 {1} 的字段。</translation>
    </message>
    <message>
      <source>{0} has no resolution of its own, nor has the model. Set Resolution under Advanced.</source>
      <translation>{0} 和模型都没有自带分辨率。请在“高级”中设置分辨率。</translation>
    </message>
    <message>
      <source>{0} holds both points and boxes. Detect into another file, and review that.</source>
      <translation>{0} 同时包含点和框。请检测到另一个文件，再审核该文件。</translation>
    </message>
    <message>
      <source>{0} is damaged: its checksum is wrong. Download it again.</source>
      <translation>{0} 已损坏：校验和不正确。请重新下载。</translation>
    </message>
    <message>
      <source>{0} is in another CRS than {1}. Choose the image that it was made from.</source>
      <translation>{0} 与 {1} 的坐标参照系不同。请选择生成它的那幅影像。</translation>
    </message>
    <message>
      <source>{0} is not a Python program. In Raster &gt; RS Detector &gt; Set up, choose the python or python.exe of an environment that has rs-detector installed, or clear the setting.</source>
      <translation>{0} 不是 Python 程序。请在“栅格 &gt; RS Detector &gt; 安装设置”中选择已安装 rs-detector 的环境里的 python 或 python.exe，或清除该设置。</translation>
    </message>
    <message>
      <source>{0} is not in view. Zoom to the place to preview.</source>
      <translation>{0} 不在视图内。请缩放到要预览的位置。</translation>
    </message>
    <message>
      <source>{0}: checked</source>
      <translation>{0}：已核查</translation>
    </message>
    <message>
      <source>{0}: review</source>
      <translation>{0}：审核</translation>
    </message>
    <message>
      <source>⚠ The new model is worse. Review more cells, or train for longer.</source>
      <translation>⚠ 新模型更差。请审核更多网格，或延长训练时间。</translation>
    </message>
    <message>
      <source>⚠ Too little is checked to hold any out, so these counts flatter the new model.</source>
      <translation>⚠ 已核查的区域太少，无法留出验证区域，因此这些数量高估了新模型。</translation>
    </message>
  </context>
</TS>